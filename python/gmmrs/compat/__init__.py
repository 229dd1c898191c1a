"""Other projects' programs, with their flags, files and numbers.

Each package here has `PROGRAMS`, keyed by name, and `main(name, arguments) -> int`.
"""
