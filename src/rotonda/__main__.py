from rotonda.cli import main

main(prog_name="rotonda")
