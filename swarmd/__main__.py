from swarmd.cli.main import main

if __name__ == "__main__":  # the child that computes for `tactics` loads this file too
    raise SystemExit(main())
