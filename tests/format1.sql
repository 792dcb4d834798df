-- A database of format 1, as lwstune 0.1 wrote it on a CPU: a user's kernel, a built-in and an imported row.
PRAGMA application_id = 1280791380;
PRAGMA user_version = 1;
BEGIN TRANSACTION;
CREATE TABLE alembic_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "alembic_version" VALUES('1');
CREATE TABLE devices (
    id INTEGER NOT NULL PRIMARY KEY,
    platform TEXT NOT NULL,
    name TEXT NOT NULL,
    driver TEXT NOT NULL,
    kind TEXT NOT NULL,
    copy_gbps FLOAT,
    updated_at FLOAT NOT NULL,
    UNIQUE (platform, name, driver)
);
INSERT INTO "devices" VALUES(1,'Intel(R) OpenCL','AMD EPYC','2026.22.11.0.18_160000.xmain-hotfix','cpu',4.89746164739503626623e+01,1.79889101834302783016e+09);
INSERT INTO "devices" VALUES(2,'ACL tuner file','acl','','gpu',NULL,1.79889101694901776314e+09);
CREATE TABLE problems (
    id INTEGER NOT NULL PRIMARY KEY,
    device_id INTEGER NOT NULL,
    config_id TEXT NOT NULL,
    digest TEXT NOT NULL,
    kernel TEXT NOT NULL,
    origin TEXT NOT NULL,
    scale FLOAT,
    coordinates TEXT NOT NULL,
    bytes_moved INTEGER,
    checks TEXT NOT NULL,
    updated_at FLOAT NOT NULL,
    UNIQUE (config_id, device_id, digest),
    FOREIGN KEY (device_id) REFERENCES devices (id)
);
INSERT INTO "problems" VALUES(1,1,'twice_50000_f32_50000_f32_50000_s32','f5ed5353c79bf65b040a','twice','user',1.56096404744368122408e+01,'[15.609640474436812, 15.609640474436812]',NULL,'',1.79889101655624985697e+09);
INSERT INTO "problems" VALUES(2,2,'gemm_f32_64_G71_MP8','','gemm','imported',NULL,'[]',NULL,'',1.79889101694901776314e+09);
INSERT INTO "problems" VALUES(3,1,'copy_f32_256_64','81291aa6b6d1b91c7442','copy','builtin',17.0,'[17.0, 16.0, 10.0, 12.0, 0.0, 0.0, 0.0]',131072,'',1.79889101834302783016e+09);
CREATE TABLE results (
    problem_id INTEGER NOT NULL PRIMARY KEY,
    local_size TEXT NOT NULL,
    params TEXT NOT NULL,
    time_us FLOAT,
    default_local_size TEXT,
    default_params TEXT,
    default_time_us FLOAT,
    finalists TEXT NOT NULL,
    space TEXT NOT NULL,
    mode TEXT NOT NULL,
    tuned_at FLOAT NOT NULL,
    FOREIGN KEY (problem_id) REFERENCES problems (id) ON DELETE CASCADE
);
INSERT INTO "results" VALUES(1,'1024','{"VEC": 4}',36.264,'driver','{"VEC": 1}',62.8185,'[{"local_size": "1024", "params": "{\"VEC\": 4}", "samples_us": [36.295, 36.315, 36.094, 36.374, 36.264, 36.254, 36.234]}, {"local_size": "driver", "params": "{\"VEC\": 1}", "samples_us": [63.054, 62.398, 62.614, 62.824, 62.819, 62.769, 62.849]}, {"local_size": "128", "params": "{\"VEC\": 4}", "samples_us": [38.057, 38.037, 37.977, 38.317, 38.186, 38.017, 37.976]}]','5b313bfa1ae83c34cccf','',1.79889101655624985697e+09);
INSERT INTO "results" VALUES(2,'8x4x1','{}',NULL,NULL,NULL,NULL,'[]','','',1.79889101694901776314e+09);
INSERT INTO "results" VALUES(3,'1','{"LAYOUT": "rows", "STEPS": 4096, "VEC": 32}',0.781,'1','{"LAYOUT": "rows", "STEPS": 512, "VEC": 64}',9.51000000000000067501e-01,'[{"local_size": "1", "params": "{\"LAYOUT\": \"rows\", \"STEPS\": 4096, \"VEC\": 32}", "samples_us": [0.801, 0.781, 0.771, 0.771, 0.771, 0.801, 0.791]}, {"local_size": "1", "params": "{\"LAYOUT\": \"rows\", \"STEPS\": 512, \"VEC\": 64}", "samples_us": [0.962, 0.941, 0.941, 0.921, 0.951, 0.961, 0.971]}, {"local_size": "1", "params": "{\"LAYOUT\": \"rows\", \"STEPS\": 256, \"VEC\": 32}", "samples_us": [1.582, 1.582, 1.602, 1.593, 1.622, 1.603, 1.592]}]','fb6e3ecce122db28c054','',1.79889101834302783016e+09);
CREATE TABLE trials (
    problem_id INTEGER NOT NULL,
    local_size TEXT NOT NULL,
    params TEXT NOT NULL,
    status TEXT NOT NULL,
    time_us FLOAT,
    samples_us TEXT NOT NULL,
    message TEXT NOT NULL,
    measured_at FLOAT NOT NULL,
    PRIMARY KEY (problem_id, local_size, params),
    FOREIGN KEY (problem_id) REFERENCES problems (id) ON DELETE CASCADE
);
INSERT INTO "trials" VALUES(1,'driver','{"VEC": 1}','ok',62.964,'[63.194, 62.964, 62.863]','',1.79889101652860260009e+09);
INSERT INTO "trials" VALUES(1,'256','{"VEC": 3}','build_error',NULL,'[]','the kernel does not build:
Compilation started
4:3:2: error: "no three lanes"
    3 | #error "no three lanes"
      |  ^
Compilation failed',1.7988910165412223339e+09);
INSERT INTO "trials" VALUES(1,'1024','{"VEC": 1}','ok',60.82,'[64.837, 60.931, 60.81, 60.82]','',1.79889101654236626629e+09);
INSERT INTO "trials" VALUES(1,'128','{"VEC": 4}','ok',37.826,'[37.967, 37.777, 37.916, 37.816, 37.897, 37.787, 37.826]','',1.79889101654512214654e+09);
INSERT INTO "trials" VALUES(1,'128','{"VEC": 1}','ok',64.997,'[65.077, 64.856, 65.047, 64.997]','',1.7988910165451238156e+09);
INSERT INTO "trials" VALUES(1,'1024','{"VEC": 4}','ok',36.334,'[36.534, 36.415, 36.334, 36.334, 36.294, 36.344, 36.334]','',1.79889101654670023914e+09);
INSERT INTO "trials" VALUES(3,'1','{"LAYOUT": "rows", "STEPS": 512, "VEC": 64}','ok',0.912,'[1.002, 0.912, 0.911, 0.911, 0.932, 0.931, 0.891]','',1.79889101832173442844e+09);
INSERT INTO "trials" VALUES(3,'1','{"LAYOUT": "rows", "STEPS": 256, "VEC": 32}','pruned',1.542,'[1.542]','',1.79889101833880209919e+09);
INSERT INTO "trials" VALUES(3,'1','{"LAYOUT": "rows", "STEPS": 4096, "VEC": 32}','ok',0.762,'[0.821, 0.741, 0.781, 0.742, 0.781, 0.762, 0.761]','',1.79889101833926773072e+09);
CREATE INDEX neighbours ON problems (device_id, kernel, digest, scale);
CREATE VIEW winners AS
SELECT d.platform, d.name AS device, d.driver, d.kind, d.copy_gbps,
       p.config_id, p.digest, p.kernel, p.origin, p.scale, p.coordinates, p.bytes_moved, p.updated_at,
       r.*,
       EXISTS (SELECT 1 FROM devices e
               WHERE e.platform = d.platform AND e.name = d.name AND e.updated_at > d.updated_at)
       OR EXISTS (SELECT 1 FROM problems q
                  WHERE q.config_id = p.config_id AND q.device_id = p.device_id AND q.updated_at > p.updated_at)
       AS superseded
FROM devices d JOIN problems p ON p.device_id = d.id JOIN results r ON r.problem_id = p.id;
COMMIT;
