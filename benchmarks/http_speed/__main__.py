import sys

from benchmarks.http_speed import PARTS, main

main(sys.argv[1:] or PARTS)
