"""The `surfacevis` program. Start-up is most of what `status` and a run with nothing to do cost."""

import gc
import os


def start() -> None:
    # Imports make many objects and no garbage, so frequent collections only cost time.
    gc.set_threshold(100_000)
    # Otherwise pydantic searches every installed package for plug-ins.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
    from surfacevis.cli import main

    try:
        main(prog_name="surfacevis")
    finally:
        gc.freeze()  # spares the interpreter a last collection


if __name__ == "__main__":
    start()
