"""Every name that a release documented still exists, and accepts the calls that it accepted."""

import pkgutil
from pathlib import Path

import pytest

from signatures import find_incompatibilities, get_signature, parse_signature

FIXTURES = Path(__file__).parent / "fixtures"
# Estimate accepts its second field by position and by two keywords, which a signature cannot
# express. tests/numerics/test_estimates.py makes these calls.
FALSE_POSITIVES = {"compmathai.ising.Estimate: error is no longer at position 1"}


@pytest.mark.parametrize("version", sorted(path.name for path in FIXTURES.iterdir()))
def test_released_names_accept_their_released_signatures(version):
    errors = []
    for line in (FIXTURES / version / "signatures.txt").read_text("utf-8").splitlines():
        name, parenthesis, parameters = line.partition("(")
        try:
            current = get_signature(pkgutil.resolve_name(name))
        except (ImportError, AttributeError):
            errors.append(f"{name} was removed or renamed")
            continue
        if parenthesis and current is None:
            errors.append(f"{name} is no longer a function or class of the package")
        elif parenthesis:
            released = parse_signature(parenthesis + parameters)
            errors += [f"{name}: {error}" for error in find_incompatibilities(released, current)]
    errors = [error for error in errors if error not in FALSE_POSITIVES]
    assert not errors, "\n".join(errors)


@pytest.mark.parametrize(
    ("released", "current", "expected"),
    [
        ("(x, y=0)", "(x, y=0, z=0, *, w=0)", None),
        ("(x, y)", "(x, y=0)", None),
        ("(x, *, y=0)", "(x, z=0, y=0)", None),
        ("(x, /)", "(y)", None),
        ("(x, y=0)", "(x)", "y was removed"),
        ("(x, y=0)", "(x, z=0)", "y was removed"),
        ("(x, y=0)", "(x, z=0, y=0)", "no longer at position 1"),
        ("(x, y=0)", "(x, *, y=0)", "no longer at position 1"),
        ("(x, y=0)", "(x, y)", "y became required"),
        ("(x)", "(x, /)", "as a keyword"),
        ("(x)", "(x, *, y)", "new required"),
        ("(x, *args)", "(x, y=0, *args)", "takes a position"),
        ("(x, **options)", "(x)", "was removed"),
    ],
)
def test_only_breaking_changes_are_reported(released, current, expected):
    errors = list(find_incompatibilities(parse_signature(released), parse_signature(current)))
    assert [expected in error for error in errors] == ([True] if expected else [])
