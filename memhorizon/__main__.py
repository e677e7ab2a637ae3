from memhorizon.cli.main import main

main()
