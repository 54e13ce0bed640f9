"""The installed products. Importing a product's class here registers it."""

from collections.abc import Sequence

from txst.dubbing.product import Dubbing  # noqa: F401
from txst.errors import UserError
from txst.ops.workspace import Workspace
from txst.product import Product
from txst.style.product import StyleTransfer

PRODUCTS = {product.name: product for product in Product.__subclasses__()}
DEFAULT = StyleTransfer.name


def product_named(name: str) -> type[Product]:
    if name not in PRODUCTS:
        raise UserError(f'There is no pipeline "{name}". It must be {" or ".join(PRODUCTS)}.')
    return PRODUCTS[name]


def product_of(workspace: Workspace | None = None, overrides: Sequence[str] = (), *, pinned: bool = False) -> Product:
    """The product that `pipeline` names in the workspace's params.yaml. The default is the current workspace."""
    workspace = workspace or Workspace.current()
    return product_named(workspace.pipeline)(workspace, overrides, pinned=pinned)
