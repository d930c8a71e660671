// Read and write the settings form. Values are parsed and validated in playground/settings.py.

const getFields = (form) => [...form.querySelectorAll(".controls [name]")];

export function readForm(form) {
  const data = new FormData(form);
  return Object.fromEntries(getFields(form).map(({ name }) => [name, data.getAll(name).join(",")]));
}

export function writeForm(form, settings) {
  for (const field of getFields(form).filter(({ name }) => name in settings)) {
    if (field.type === "checkbox") field.checked = settings[field.name].split(",").includes(field.value);
    else field.value = settings[field.name];
  }
}

// Show each message of `errors`, keyed by setting name, under its field, and clear all others.
export function showFieldErrors(form, errors) {
  for (const field of getFields(form)) {
    field.ariaInvalid = String(field.name in errors);
    form.querySelector(`#playground-error-${field.name}`).textContent = errors[field.name] ?? "";
  }
  form.querySelector(".field-error:not(:empty)")?.scrollIntoView({ block: "nearest" });
}
