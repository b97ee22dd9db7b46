from pleatnet.cli import main

main()
