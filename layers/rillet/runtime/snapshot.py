"""SnapStart hooks, in the same order as in AWS's runtime."""

import random
import sys


def run_before_snapshot_hooks() -> None:
    if hooks := sys.modules.get("snapshot_restore_py"):
        for hook, args, kwargs in reversed(hooks.get_before_snapshot()):
            hook(*args, **kwargs)


def run_after_restore_hooks() -> None:
    # Otherwise every environment restored from one snapshot would generate the same ids.
    random.seed()
    if uuid_utils := sys.modules.get("uuid_utils"):
        uuid_utils.reseed_rng()
    if hooks := sys.modules.get("snapshot_restore_py"):
        for hook, args, kwargs in hooks.get_after_restore():
            hook(*args, **kwargs)
