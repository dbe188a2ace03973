from surfacevis.cli import main

main(prog_name="surfacevis")
