"""Every use of a private Sphinx or MyST-NB attribute, so that an upgrade has one file to check.

The other modules also call ``replace_attribute`` wherever they monkey-patch those libraries.
"""

import pickle
from collections.abc import Callable, Iterator
from functools import partial
from multiprocessing.connection import wait
from typing import Any

import myst_nb.core.execute
from docutils import nodes
from myst_nb.core.execute.inline import NotebookClientInline
from nbformat import NotebookNode
from sphinx.application import Sphinx
from sphinx.environment import BuildEnvironment
from sphinx.errors import ExtensionError
from sphinx.util.parallel import ParallelTasks


def replace_attribute(owner: object, name: str, value: Any) -> None:
    """Like ``setattr``, but raise if the library has renamed or removed the attribute."""
    if not hasattr(owner, name):
        raise ExtensionError(
            f"{owner!r} has no attribute {name!r}: install the versions in requirements.txt."
        )
    setattr(owner, name, value)


def get_app(env: BuildEnvironment) -> Sphinx:
    return env._app


def get_warning_count(app: Sphinx) -> int:
    return app._warncount


def enable_fail_on_warnings(app: Sphinx) -> None:
    """Have the effect of ``sphinx-build -W``."""
    replace_attribute(app, "_fail_on_warnings", True)


def detach_from_document(root: nodes.Node) -> None:
    """Drop the references to the document, so that pickling ``root`` does not store the page."""
    for node in root.findall():
        vars(node).pop("_document", None)


def set_parallel_reader(app: Sphinx, read: Callable[[Sphinx, list[str], int], None]) -> None:
    """Make parallel builds call ``read(app, docnames, nproc)`` to read the outdated pages."""
    replace_attribute(app.builder, "_read_parallel", partial(read, app))


def read_in_subprocesses(app: Sphinx, docnames: list[str], process_count: int) -> Iterator[str]:
    """Read each page in its own subprocess, in order, and yield its name once it is merged."""
    env, pending, merged = app.env, list(docnames), list[str]()

    def read(docname: str) -> bytes:
        app.builder.read_doc(docname, _cache=False)
        return pickle.dumps(env, pickle.HIGHEST_PROTOCOL)

    def merge(docname: str, pickled_env: bytes) -> None:
        env.merge_info_from([docname], pickle.loads(pickled_env), app)
        merged.append(docname)

    tasks, running_count = ParallelTasks(process_count), 0
    try:
        while pending or running_count:
            if merged:
                running_count -= 1
                yield merged.pop(0)
            elif pending and running_count < process_count:
                running_count += 1
                tasks.add_task(read, pending.pop(0), merge)
            elif not tasks._join_one():
                wait(list(tasks._precvs.values()))
    finally:
        tasks.terminate()


class InlineClient(NotebookClientInline):
    """MyST-NB's inline client, with public methods for its private state."""

    _cell_error: Exception | None

    def start_client(self) -> None:
        super().start_client()
        self._client.shutdown_kernel = "immediate"

    def evaluate(self, code: str) -> list[NotebookNode]:
        """Run ``code`` in the page's kernel, and return its outputs."""
        return self._client.eval_expression(code)

    def pop_cell_error(self) -> Exception | None:
        """Return the last cell's exception, and clear it so that MyST-NB does not report it too."""
        error, self._cell_error = self._cell_error, None
        replace_attribute(self, "_exc_string", None)
        return error


def set_client_factory(factory: Callable[..., InlineClient]) -> None:
    # MyST-NB has no setting for this: it looks the class up by name for each page.
    replace_attribute(myst_nb.core.execute, "NotebookClientInline", factory)
