"""The methods, one to a file. Each file names its own as `METHOD`, and adding the file is all that it takes."""

import importlib
import pkgutil

from swarmd.tactics.moves import Method

METHODS: dict[str, Method] = {
    module.name: importlib.import_module(f"{__name__}.{module.name}").METHOD
    for module in pkgutil.iter_modules(__path__)
}
