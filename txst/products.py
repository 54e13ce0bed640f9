"""The installed products: txst's own, and those that other packages register under the entry point txst.products."""

from collections.abc import Sequence
from importlib.metadata import entry_points

from txst.dubbing.product import DUBBING
from txst.errors import UserError
from txst.ops.workspace import Workspace
from txst.product import Product
from txst.project import Project
from txst.style.product import STYLE

_ADDED: list[Product] = [entry.load() for entry in entry_points(group="txst.products")]
PRODUCTS = {product.name: product for product in (STYLE, DUBBING, *_ADDED)}
DEFAULT = STYLE.name


def product_named(name: str) -> Product:
    if name not in PRODUCTS:
        raise UserError(f'There is no pipeline "{name}". It must be {" or ".join(PRODUCTS)}, or install its package.')
    return PRODUCTS[name]


def open_project(workspace: Workspace | None = None, overrides: Sequence[str] = (), *, pinned: bool = False) -> Project:
    """With the product that `pipeline` names in params.yaml. The default is the current workspace."""
    workspace = workspace or Workspace.current()
    return Project(product_named(workspace.pipeline), workspace, overrides, pinned=pinned)
