import ast
import importlib.util
import pkgutil
import re

import pytest

import finitesum as fs
from support import ROOT, output_of

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# A module may import from its own package, and from earlier layers.
LAYERS = [
    {"errors", "inputs"},
    {"settings", "losses"},
    {"rules"},
    {"stepping"},
    {"options", "data"},
    {"newton", "results"},
    {"problems", "solvers", "display"},
    {"running"},
    {"calls"},
    {"estimators", "analysis"},
    {"__init__"},
]
PACKAGE = ROOT / "src" / "finitesum"


def source_nodes():
    for file in PACKAGE.rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
            yield file, node


def imported(node):
    """Return the full names that a statement imports."""
    if isinstance(node, ast.ImportFrom):
        assert node.level == 0
        return [f"{node.module}.{alias.name}" for alias in node.names]
    return [alias.name for alias in node.names] if isinstance(node, ast.Import) else []


def test_importing_loads_nothing_heavy():
    loaded = set(output_of("-c", "import sys, finitesum; print(*sys.modules)").split())
    heavy = {"scipy.optimize", "scipy.sparse", "scipy.special", "matplotlib", "tqdm", "pandas"}
    heavy |= {"scipy.linalg", "sklearn", "dask", "h5py"}
    assert "numpy" in loaded
    assert not loaded & heavy


def test_public_names_are_documented_and_not_shadowed():
    modules = {module.name for module in pkgutil.iter_modules(fs.__path__)}
    reference = (ROOT / "docs" / "reference.md").read_text(encoding="utf-8")
    for name in fs.__all__:
        assert name not in modules
        assert ">>>" in getattr(fs, name).__doc__, name
        assert re.search(rf"\b{name}\b", reference), name


def test_imports_point_one_way():
    depth = {name: i for i, layer in enumerate(LAYERS) for name in layer}
    for file, node in source_nodes():
        own = file.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for package, other, *_ in (f"{name}.__init__".split(".") for name in imported(node)):
            assert package != "finitesum" or other == own or depth[other] < depth[own], (
                file,
                other,
            )


def test_no_module_reaches_into_anothers_private_members():
    of_named_tuples = {"_replace", "_asdict", "_fields"}
    for file, node in source_nodes():
        assert not any(re.search(r"\._[a-z]", name, re.I) for name in imported(node)), file
        if isinstance(node, ast.Attribute) and re.match(r"_[a-z]", node.attr, re.I):
            is_own = ast.unparse(node.value) == "self" or node.attr in of_named_tuples
            declared = rf"(self\.|def |^    ){node.attr}\b"
            assert is_own or re.search(declared, file.read_text("utf-8"), re.M), (file, node.attr)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_links_lead_somewhere_and_its_code_runs(page, tmp_path):
    text = page.read_text(encoding="utf-8")
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)", text):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            titles = re.findall(r"^#+ (.*)", file.read_text(encoding="utf-8").lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", t).replace(" ", "-") for t in titles], anchor
    code = "\n".join(re.findall(r"^```python\n(.*?)^```", text, re.MULTILINE | re.DOTALL))
    for extra in "matplotlib", "distributed", "sklearn", "autograd", "formulaic":
        if ("plot(" if extra == "matplotlib" else extra) in code and not importlib.util.find_spec(
            extra
        ):
            pytest.skip(f"needs {extra}")
    (tmp_path / "page.py").write_text(code, encoding="utf-8")
    output_of("page.py", cwd=tmp_path)
