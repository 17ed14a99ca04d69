"""What the roles' command line flags share."""

from typing import Any

SEVERAL: dict[str, Any] = {"nargs": "+", "action": "extend", "default": []}
