from txst.cli import main

main()
