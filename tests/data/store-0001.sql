-- A store of the first schema, with one row or more of each kind. It must open in every later release.
BEGIN TRANSACTION;
CREATE TABLE alembic_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "alembic_version" VALUES('0001');
CREATE TABLE leases (
	fence INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	name TEXT NOT NULL, 
	owner TEXT NOT NULL, 
	expires_at DOUBLE NOT NULL, 
	UNIQUE (name)
);
CREATE TABLE ledger (
	id INTEGER NOT NULL, 
	action TEXT NOT NULL, 
	target TEXT NOT NULL, 
	detail TEXT NOT NULL, 
	owner TEXT NOT NULL, 
	intended_at DOUBLE NOT NULL, 
	outcome TEXT, 
	PRIMARY KEY (id)
);
INSERT INTO "ledger" VALUES(1,'push','refs/heads/claims','claim: double box-1a2b','box-1a2b',1.79890461777604579928e+09,'done');
INSERT INTO "ledger" VALUES(2,'push','refs/heads/main','prove(double): double by box-1a2b (library/Unsorry/Double.lean, library/index/597a43dc058924cc00ac71f495442a19510ee2e022deb47e2b27f949d0d603f6.aisp, proof-runs/double.box-1a2b.20270102t154337833076z-21f547e8.aisp, goals/double.aisp)','box-1a2b',1.79890461819395685192e+09,'unknown');
INSERT INTO "ledger" VALUES(3,'push','refs/heads/claims','claim: both box-1a2b','box-1a2b',1.79890461819873332975e+09,'done');
CREATE TABLE locks (
	name TEXT NOT NULL, 
	PRIMARY KEY (name)
);
CREATE TABLE notes (
	kind TEXT NOT NULL, 
	"key" TEXT NOT NULL, 
	value JSON NOT NULL, 
	PRIMARY KEY (kind, "key")
);
INSERT INTO "notes" VALUES('host','box-1a2b','{"seen_at": 1798904616.9972715, "state": "healthy", "doing": "starting"}');
INSERT INTO "notes" VALUES('goal','both','{"inputs": ["lake-manifest.json", "lakefile.lean", "lakefile.toml", "lean-toolchain", "library/Unsorry/Both.lean", "library/index/a328f497ab433049de7f08e5e7834427704edb2090ed1e9f2f27b475c8ed7a92.aisp"], "fingerprint": "16726eed2d3dd2d705f29841", "skipped": "", "tried": [], "attempts": {}, "rounds": 1, "not_before": 1798906295.6655362, "error": "it wrote no proof", "demoted": 0}');
INSERT INTO "notes" VALUES('goal','hard','{"inputs": ["lake-manifest.json", "lakefile.lean", "lakefile.toml", "lean-toolchain", "library/Unsorry/Hard.lean", "library/index/4055b83b3288eef5f32d96d691e675d4367d128eb26ad55ddcbeeef9fb3904a9.aisp"], "fingerprint": "0e202da9884f4cdcdef6595d", "skipped": "", "tried": [], "attempts": {}, "rounds": 1, "not_before": 1798906127.6993933, "error": "it wrote no proof", "demoted": 0}');
INSERT INTO "notes" VALUES('recomposition','both','"import Std\nimport Unsorry.BothS1\nimport Unsorry.BothS2\n\nopen Nat\n\ntheorem both (n : Nat) : succ n \u2260 0 \u2227 n + n = 2 * n := by\n  exact \u27e8both_left n, both_right n\u27e9\n"');
INSERT INTO "notes" VALUES('paused','source','{"reason": "paused by the operator", "until": null, "failures": 0}');
CREATE TABLE outbox (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	kind TEXT NOT NULL, 
	subject TEXT NOT NULL, 
	change JSON NOT NULL, 
	progress JSON NOT NULL, 
	created_at DOUBLE NOT NULL, 
	UNIQUE (kind, subject)
);
INSERT INTO "outbox" VALUES(1,'prove','double','{"subject": "double", "source": "theorem double (n : Nat) : n + 9 = 9 + n := by\n  omega\n", "name": "double", "sha": "597a43dc058924cc00ac71f495442a19510ee2e022deb47e2b27f949d0d603f6", "layout": {"root": "", "folder": "library", "prefix": "Unsorry"}, "by": {"run_id": "20270102t154337833076z-21f547e8", "solver": "swarmd", "agent": "box-1a2b", "provider": "prover", "ended": 1798904618.1501539, "seconds": 0, "attempts": 1, "lessons": 0, "model": null, "effort": null}, "inputs": ["goals/double.lean", "library/Unsorry/Double.lean", "lake-manifest.json", "lean-toolchain", "library/index/597a43dc058924cc00ac71f495442a19510ee2e022deb47e2b27f949d0d603f6.aisp", "lakefile.lean", "lakefile.toml"], "fingerprint": "6dd5390540911a9bb538a452"}','{"branch": null, "heads": [], "base": "", "pushed": false, "pull": null, "opened_at": 0, "armed": false, "closed": false, "reruns": 0, "deferrals": 0, "failures": 3, "not_before": 1798904619.5759122, "problem": "cannot push refs/heads/main to /srv/swarm/origin.git: To /srv/swarm/origin.git\n!\t1cf32932aca25a5ed09b4f1d6edafac1362ca83a:refs/heads/main\t[remote rejected] (hook declined)\nDone\n\nremote: error: hook declined to update refs/heads/main        \nerror: failed to push some refs to ''/srv/swarm/origin.git'' (exit 1)"}',1.79890461815073490143e+09);
INSERT INTO "outbox" VALUES(2,'demote','hard','{"subject": "hard", "by": {"run_id": "20270102t154338640878z-ed5aae7e", "solver": "swarmd", "agent": "box-1a2b", "provider": "prover", "ended": 1798904618.6408784, "seconds": 0, "attempts": 1, "lessons": 0, "model": null, "effort": null}, "error": "it wrote no proof"}','{"branch": null, "heads": [], "base": "", "pushed": false, "pull": null, "opened_at": 0, "armed": false, "closed": false, "reruns": 0, "deferrals": 0, "failures": 2, "not_before": 1798904619.4752743, "problem": "cannot push refs/heads/main to /srv/swarm/origin.git: To /srv/swarm/origin.git\n!\td62e380126044f79da8aaf4810daae219abae01a:refs/heads/main\t[remote rejected] (hook declined)\nDone\n\nremote: error: hook declined to update refs/heads/main        \nerror: failed to push some refs to ''/srv/swarm/origin.git'' (exit 1)"}',1798904618.644);
INSERT INTO "outbox" VALUES(3,'decompose','both','{"subject": "both", "subs": ["import Std\n\nopen Nat\n\ntheorem both_left (n : Nat) : succ n \u2260 0 := by\n  sorry\n", "import Std\n\nopen Nat\n\ntheorem both_right (n : Nat) : n + n = 2 * n := by\n  sorry\n"], "by": {"run_id": "20270102t154338328987z-e29ef9ae", "solver": "swarmd", "agent": "box-1a2b", "provider": "prover", "ended": 1798904618.3289871, "seconds": 0, "attempts": 1, "lessons": 0, "model": null, "effort": null}, "error": "it wrote no proof"}','{"branch": null, "heads": [], "base": "", "pushed": false, "pull": null, "opened_at": 0, "armed": false, "closed": false, "reruns": 0, "deferrals": 0, "failures": 1, "not_before": 1798904619.2595508, "problem": "cannot push refs/heads/main to /srv/swarm/origin.git: To /srv/swarm/origin.git\n!\t45d232d9df02875a6ec81432f25977ca9122e650:refs/heads/main\t[remote rejected] (hook declined)\nDone\n\nremote: error: hook declined to update refs/heads/main        \nerror: failed to push some refs to ''/srv/swarm/origin.git'' (exit 1)"}',1.79890461900595784181e+09);
INSERT INTO "outbox" VALUES(4,'source','sourcing-abc123','{"subject": "sourcing-abc123", "goals": [{"id": "new", "lean": "theorem new (n : Nat) : n + 4 = 4 + n := by\n  sorry\n", "description": "A new one.", "difficulty": 3, "notes": {"Source": "a test"}}], "is_sourced": true, "theme": "sums"}','{}',1.79890461911553287501e+09);
CREATE TABLE runs (
	id TEXT NOT NULL, 
	task TEXT NOT NULL, 
	subject TEXT NOT NULL, 
	provider TEXT NOT NULL, 
	owner TEXT NOT NULL, 
	started_at DOUBLE NOT NULL, 
	ended_at DOUBLE, 
	outcome TEXT, 
	detail TEXT, 
	model TEXT, 
	effort TEXT, 
	usd DOUBLE, 
	tokens BIGINT, 
	charged_usd DOUBLE NOT NULL, 
	charged_tokens BIGINT NOT NULL, 
	charged_runs INTEGER NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "runs" VALUES('20270102t154337833076z-21f547e8','prove','double','prover','box-1a2b',1.79890461783384466168e+09,1.79890461788688707346e+09,'proved','',NULL,NULL,1.0,0,1.0,0,1);
INSERT INTO "runs" VALUES('20270102t154338269116z-9458dd79','prove','both','prover','box-1a2b',1.79890461826986408234e+09,1.79890461830275106428e+09,'done','',NULL,NULL,1.0,0,1.0,0,1);
INSERT INTO "runs" VALUES('20270102t154338338932z-c856145e','decompose','both','prover','box-1a2b',1.7989046183396270275e+09,1.79890461838167357443e+09,'done','',NULL,NULL,1.0,0,1.0,0,1);
INSERT INTO "runs" VALUES('20270102t154338598482z-c8a3cbb9','prove','hard','prover','box-1a2b',1.79890461860022568703e+09,1.79890461862544178955e+09,'done','',NULL,NULL,1.0,0,1.0,0,1);
CREATE INDEX ix_runs_subject ON runs (subject);
CREATE INDEX ix_runs_started_at ON runs (started_at);
CREATE INDEX ix_ledger_intended_at ON ledger (intended_at);
CREATE INDEX ix_ledger_target ON ledger (target);
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('leases',9);
INSERT INTO "sqlite_sequence" VALUES('outbox',4);
COMMIT;
