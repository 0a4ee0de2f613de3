from safety_case.cli import main

main()
