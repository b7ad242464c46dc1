from gpugauss.cli import main

main()
