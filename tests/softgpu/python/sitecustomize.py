"""Python runs this as it starts, in every process that has this folder on its path."""

import softgpu_hook  # noqa: F401
