ARCHITECTURE = arm64
include Makefile
