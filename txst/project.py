"""A workspace opened for a command or a task: its product, its checked params and its registry."""

from collections.abc import Mapping, Sequence
from copy import copy
from functools import cached_property
from typing import TYPE_CHECKING, Any, Generic, Self, cast

from typing_extensions import TypeVar

from txst.errors import UserError
from txst.ops.dvc.pinned import PinnedRun
from txst.ops.dvc.team_stages import sections_in_use
from txst.ops.workspace import Workspace, git
from txst.ops.workspace.config import PipelineParams
from txst.ops.workspace.settings import edit_settings
from txst.ops.workspace.yaml_files import check, read_overridden
from txst.product import Product

if TYPE_CHECKING:
    from txst.ops.mlflow.registry import Registry


# By default the params are typed as the platform knows them. A product's own code writes Project[ItsParams].
Schema = TypeVar("Schema", bound=PipelineParams, default=PipelineParams, covariant=True)


class Project(Generic[Schema]):
    def __init__(
        self, product: Product, workspace: Workspace, overrides: Sequence[str] = (), *, pinned: bool = False
    ) -> None:
        """With `pinned`, the params are those that the current run began with, whatever has been edited since."""
        self.product, self.workspace, self.overrides, self.pinned = product, workspace, tuple(overrides), pinned

    @cached_property
    def params(self) -> Schema:
        schema = cast(type[Schema], self.product.params)
        if self.pinned:
            return check(schema, PinnedRun.read(self.workspace).params, str(self.workspace.run_params))
        content = {key: value for key, value in self._content.items() if key not in self.team_sections}
        return check(schema, content, "params.yaml or --set" if self.overrides else "params.yaml")

    @cached_property
    def team_sections(self) -> dict[str, Any]:
        """The sections of params.yaml that a team's own stages name. Any other unknown key is a typo."""
        if self.pinned:
            return PinnedRun.read(self.workspace).team_sections
        known = {field.alias or name for name, field in self.product.params.model_fields.items()}
        unknown = self._content.keys() - known - PinnedRun.RESERVED
        names = unknown and unknown & sections_in_use(self.workspace, self.product.built_in_stages)
        return {name: self._content[name] for name in sorted(names)}

    @cached_property
    def registry(self) -> "Registry":
        from txst.ops.mlflow.registry import Registry

        return Registry(self.workspace, self.params.registry)

    def in_registry(self, label: str | None) -> Self:
        """The same project, acting on one of registry.targets."""
        other = copy(self)
        other.registry = self.registry.target(label) if label else self.registry
        return other

    def commit_settings(self, values: Mapping[str, object], message: str) -> None:
        """Writes them to params.yaml and commits it. If the schema or a git hook refuses, the file is put back."""
        workspace, original = self.workspace, self.workspace.params.read_bytes()
        try:
            edit_settings(workspace.params, values)
            _ = Project(self.product, workspace).params
            git.commit(workspace.root, message, "params.yaml")
        except BaseException:
            workspace.params.write_bytes(original)
            git.git(workspace.root, "reset", "-q", "--", "params.yaml", check=False)
            raise

    @cached_property
    def _content(self) -> dict[str, Any]:
        if any(override.partition("=")[0].strip() == "registry.uri" for override in self.overrides):
            raise UserError("--set cannot change registry.uri. For one run, set MLFLOW_TRACKING_URI.")
        return read_overridden(self.workspace.params, self.overrides)
