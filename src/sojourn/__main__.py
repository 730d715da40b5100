from sojourn.cli.main import main

main()
