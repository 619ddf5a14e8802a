from benchmarks.programs.score import main

main()
