from hsm_rs.cli import main

raise SystemExit(main())
