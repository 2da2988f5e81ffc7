from toolbudget.cli import main

main()
