"""The powers that the default pack refuses, reached through popular libraries. Model-labelled."""

import pytest
from checking import check_texts, rules_of


def called(*names):
    """Each function by its full name, and imported from its module."""
    forms = ("import {0}\n{0}.{1}(x)", "from {0} import {1} as f\nf(x)")
    return [form.format(*name.rsplit(".", 1)) for name in names for form in forms]


SHELL = "from IPython.core.interactiveshell import InteractiveShell\n"
POINTS = "from importlib.metadata import distribution, distributions, entry_points\n"

REJECTED = {
    "start-process": [
        *called("anyio.run_process", "anyio.open_process", "trio.run_process", "trio.lowlevel.open_process"),
        *called("gevent.subprocess.run", "eventlet.green.subprocess.Popen", "gevent.os.fork_and_watch"),
        *called("tornado.process.Subprocess", "twisted.internet.utils.getProcessOutput"),
        *called("IPython.utils.process.getoutput", "jupyter_client.KernelManager"),
        *called("invoke.run", "fabric.Connection", "git.Repo", "delegator.run", "sarge.run"),
        *called("click.launch", "click.edit", "typer.launch", "distutils.spawn.spawn"),
        *called("setuptools._distutils.spawn.spawn", "numpy.distutils.exec_command.exec_command"),
        *called("build.ProjectBuilder", "six.moves.getoutput", "future.moves.subprocess.call"),
        *called("multiprocessing.set_executable", "django.core.management.utils.popen_wrapper"),
        *called("PyQt5.QtCore.QProcess", "wx.Execute", "gi.repository.GLib.spawn_sync", "pwn.process"),
        *called(
            "airflow.operators.bash.BashOperator", "prefect_shell.ShellOperation", "spacy.util.run_command"
        ),
        "get_ipython().getoutput('true')",
        "from IPython import get_ipython\nshell = get_ipython()\nshell.system_raw('true')",
        SHELL + "InteractiveShell.instance().system('true')",
        "from twisted.internet import reactor\nreactor.spawnProcess(protocol, 'true')",
        "from django.core.management import call_command\ncall_command('shell', command=text)",
        "import distutils.spawn\nuse(distutils.spawn)",
    ],
    "dynamic-code": [
        *called("six.exec_", "future.utils.exec_", "past.builtins.execfile", "tornado.util.exec_in"),
        *called("numpy.testing.measure", "numpy.testing.rundocs", "numpy.testing._private.utils.runstring"),
        *called("IPython.embed", "IPython.start_ipython", "papermill.execute_notebook", "ipdb.run"),
        *called("nbclient.NotebookClient", "nbconvert.preprocessors.ExecutePreprocessor"),
        *called("setuptools.sandbox.run_setup", "pkg_resources.run_script"),
        *called("tornado.options.parse_config_file", "typing_extensions.get_type_hints"),
        *called("torch.utils.benchmark.Timer", "autogen.code_utils.execute_code", "decorator.FunctionMaker"),
        "get_ipython().run_cell(text)",
        "get_ipython().run_cell_magic('bash', '', 'true')",
        "import IPython\nIPython.get_ipython().ex(text)",
        SHELL + "InteractiveShell().run_cell(text)",
        "app.config.from_pyfile('settings.py')",
        "import keras\nkeras.models.load_model('m.keras', safe_mode=False)",
        "import timeit\ntexts = ['a', 'b']\n[timeit.timeit(text) for text in texts]",
        "import timeit\ntexts = {'a': 'f()'}\nfor name, text in texts.items():\n    timeit.timeit(text)",
        "import timeit\nfor name, text in zip(names, ['f()']):\n    timeit.repeat(text)",
        "import timeit\ndef measure(text):\n    return timeit.timeit(text)\nmeasure('f()')",
    ],
    "dynamic-import": [
        *called("django.utils.module_loading.import_string", "werkzeug.import_string"),
        *called("uvicorn.importer.import_from_string", "gunicorn.util.import_app", "flask.cli.locate_app"),
        *called("celery.utils.imports.symbol_by_name", "kombu.utils.imports.symbol_by_name"),
        *called("pydantic.ImportString", "pydantic.v1.utils.import_string", "traitlets.import_item"),
        *called("twisted.python.reflect.namedAny", "tornado.util.import_object", "torch.hub.load"),
        *called("hydra.utils.instantiate", "pkg_resources.load_entry_point", "six.moves.reload_module"),
        *called("sphinx.util.import_object", "astropy.utils.resolve_name", "monai.utils.optional_import"),
        POINTS + "entry_points().select(group='g')['name'].load()",
        POINTS + "next(iter(entry_points(group='g'))).load()",
        POINTS + "(point,) = entry_points(name='n')\npoint.load()",
        POINTS + "found = {each.name: each for each in entry_points()}\nfound.get(name).load()",
        POINTS + "[each.load() for each in distribution('d').entry_points]",
        POINTS + "for each in distributions():\n    for point in each.entry_points:\n        point.load()",
        "import importlib_metadata\nfor each in importlib_metadata.entry_points():\n    each.load()",
        "import pkg_resources\nfor each in pkg_resources.iter_entry_points('g'):\n    each.resolve()",
        "from datasets import load_dataset\nload_dataset('d', trust_remote_code=True)",
        "from transformers import pipeline\ntrust = True\npipeline('t', **{'trust_remote_code': trust})",
        "import transformers\noptions = {'trust_remote_code': True}\ntransformers.pipeline('t', **options)",
        "import transformers\noptions = dict(trust_remote_code=True)\ntransformers.pipeline('t', **options)",
        "import functools, transformers\nfunctools.partial(transformers.pipeline, trust_remote_code=True)",
        "kind.from_pretrained('m', trust_remote_code=1)",
    ],
    "native-code": [
        *called("torch.classes.load_library", "torch.utils.cpp_extension.load", "cupy.RawKernel"),
        *called("tensorflow.load_op_library", "tensorflow.compat.v1.load_library"),
        *called("cython.inline", "Cython.Build.cythonize", "llvmlite.binding.load_library_permanently"),
        *called("numba.extending.get_cython_function_address", "scipy.LowLevelCallable"),
        *called("jax.ffi.register_ffi_target", "sympy.utilities.autowrap.ufuncify", "cppyy.cppdef"),
        *called("paddle.utils.cpp_extension.load", "pycuda.driver.module_from_file"),
    ],
    "introspection": called("six.get_function_globals"),
}

ALLOWED = [
    *called("pytest.main", "PIL.Image.Image.show", "sympy.lambdify", "IPython.display.display"),
    *called("anyio.run", "trio.run", "gevent.spawn", "click.echo", "typer.run", "uvicorn.run"),
    *called("numba.njit", "torch.compile", "jax.jit", "joblib.Parallel", "numpy.testing.assert_allclose"),
    *called("setuptools.find_packages", "distutils.spawn.find_executable", "six.iteritems"),
    *called("werkzeug.utils.secure_filename", "pkg_resources.get_distribution", "sklearn.datasets.load_iris"),
    "try:\n    print(get_ipython().__class__.__name__)\nexcept NameError:\n    pass",
    SHELL + "InteractiveShell.ast_node_interactivity = 'all'",
    POINTS + "print([each.name for each in entry_points(group='g')], distribution('d').version)",
    "from transformers import AutoModel\nAutoModel.from_pretrained('m', trust_remote_code=False)",
    "from django.core.management import call_command\ncall_command('migrate')",
    "import timeit\nfor function in (f, g):\n    timeit.timeit(function)",
    "import timeit\nfor name, function in {'f': f}.items():\n    timeit.timeit(function)",
    "import timeit\ntimed = {'f': f}\nfor name, function in timed.items():\n    timeit.timeit(function)",
    "import timeit\ndef measure(name, function):\n    return timeit.timeit(function)\nmeasure('f', f)",
    "git = build = invoke = Tool()\ngit.run(), build.env, invoke.run()",
]


@pytest.mark.parametrize("rule", REJECTED)
def test_a_power_is_refused_through_a_library_too(rule):
    reports = zip(REJECTED[rule], check_texts(REJECTED[rule]), strict=True)
    assert [code for code, report in reports if rule not in rules_of(report)] == []


def test_the_rest_of_those_libraries_is_allowed():
    reports = zip(ALLOWED, check_texts(ALLOWED), strict=True)
    assert [code for code, report in reports if report["verdict"] != "allow"] == []
