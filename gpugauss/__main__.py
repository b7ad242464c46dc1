from gpugauss._cli import main

main()
