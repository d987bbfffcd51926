import pkgutil
import subprocess
import sys

from data_loader import position


def test_settings_errors_and_paths_need_neither_torch_nor_numba():
    modules = ["filters.settings", "stream.settings", "errors", "io.paths", "io.text"]
    imports = ", ".join(f"data_loader.{module}" for module in modules)
    code = f"import sys, {imports}; print({{'torch', 'numba'}} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_chess_needs_no_file_format():
    imports = ", ".join(f"data_loader.position.{module.name}" for module in pkgutil.iter_modules(position.__path__))
    code = f"import sys, {imports}; print('data_loader.formats' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
