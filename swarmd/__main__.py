from swarmd.cli.main import main

raise SystemExit(main())
