-- A database of format 2, as lwstune 0.2 wrote it on a CPU: a kernel, its range, and a captured program.
PRAGMA application_id = 1280791380;
PRAGMA user_version = 2;
BEGIN TRANSACTION;
CREATE TABLE alembic_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "alembic_version" VALUES('2');
CREATE TABLE devices (
    id INTEGER NOT NULL PRIMARY KEY,
    platform TEXT NOT NULL,
    name TEXT NOT NULL,
    driver TEXT NOT NULL,
    kind TEXT NOT NULL,
    copy_gbps FLOAT,
    updated_at FLOAT NOT NULL,
    version TEXT NOT NULL DEFAULT '',
    compute_units INTEGER NOT NULL DEFAULT 0,
    UNIQUE (platform, name, driver, version, compute_units)
);
INSERT INTO "devices" VALUES(1,'Intel(R) OpenCL','AMD EPYC','2026.22.11.0.18_160000.xmain-hotfix','cpu',NULL,1.79891858141149306297e+09,'OpenCL 3.1 (Build 0)',2);
CREATE TABLE kernel_sources (
    digest TEXT NOT NULL PRIMARY KEY,
    options TEXT NOT NULL,
    headers TEXT NOT NULL,
    text TEXT NOT NULL
);
INSERT INTO "kernel_sources" VALUES('650fd094dff61e89808d','[]','[]','kernel void twice(global const float *src, global float *dst, int n) {
    if (VEC == 1) for (volatile int wait = 0; wait < 200; wait++);
    for (int i = get_global_id(0) * VEC; i < min((int)get_global_id(0) * VEC + VEC, n); i++) dst[i] = 2 * src[i];
}');
INSERT INTO "kernel_sources" VALUES('a4eedd2646ef6cd25eee','[]','[]','#pragma clang diagnostic ignored "-Weverything"
typedef struct { int x, y, z, size_x, size_y, size_z; } lwstune_item;
inline __attribute__((always_inline)) size_t lwstune_get_global_id(const __private lwstune_item *lwstune_self, uint lwstune_axis) {
    return lwstune_axis == 0 ? (size_t)lwstune_self->x + 0 : 0;
}

inline __attribute__((always_inline)) void lwstune_body(const __private lwstune_item * lwstune_self, global int * a, int d) {
    a[lwstune_get_global_id(lwstune_self, 0)] = lwstune_get_global_id(lwstune_self, 0) / d;
}


__kernel void fill(__global uint4 * restrict lwstune_given_a, int lwstune_given_d) {
    int d = (int) 7;
    global int * a = (global int *) lwstune_given_a;
    const int lwstune_size_x = 100003;
    if (get_global_id(0) < 3) {
        uint lwstune_n = get_global_id(0) * 1;
        int lwstune_x;
        if (! (lwstune_n < 3)) return;
        if (lwstune_n < 3) {
            lwstune_x = 0 + (lwstune_n - 0) / 1 % 3;
            if (lwstune_x >= 0) lwstune_x += 100000;
        }
        lwstune_item lwstune_self = { lwstune_x, 0, 0, lwstune_size_x, 1, 1 };
        lwstune_body(& lwstune_self, a, d);
    }
    else {
        int lwstune_x = (int) (get_global_id(0) - 3) * 16;
        if (lwstune_x >= 0 && lwstune_x < 100000) {
            lwstune_x &= 131071;
#pragma unroll
            for (int lwstune_ix = 0; lwstune_ix < 16; lwstune_ix ++) { lwstune_item lwstune_self = { lwstune_x + lwstune_ix * 1, 0, 0, lwstune_size_x, 1, 1 }; lwstune_body(& lwstune_self, a, d); }
        }
    }
}
');
INSERT INTO "kernel_sources" VALUES('1cdc0e40a9d0703d400a','[]','[]','#pragma clang diagnostic ignored "-Weverything"
typedef struct { int x, y, z, size_x, size_y, size_z; } lwstune_item;
inline __attribute__((always_inline)) size_t lwstune_get_global_id(const __private lwstune_item *lwstune_self, uint lwstune_axis) {
    return lwstune_axis == 0 ? (size_t)lwstune_self->x + 0 : 0;
}

inline __attribute__((always_inline)) void lwstune_body(const __private lwstune_item * lwstune_self, global int * a, int d) {
    a[lwstune_get_global_id(lwstune_self, 0)] = lwstune_get_global_id(lwstune_self, 0) / d;
}


__kernel void fill(__global uint4 * restrict lwstune_given_a, int d, int lwstune_size_x) {
    global int * a = (global int *) lwstune_given_a;
    int lwstune_x = (int) get_global_id(0) * 16;
    if (lwstune_x < lwstune_size_x - 15) {
        lwstune_x &= 1073741823;
#pragma unroll
        for (int lwstune_ix = 0; lwstune_ix < 16; lwstune_ix ++) { lwstune_item lwstune_self = { lwstune_x + lwstune_ix * 1, 0, 0, lwstune_size_x, 1, 1 }; lwstune_body(& lwstune_self, a, d); }
    }
    else if (lwstune_x < lwstune_size_x) {
#pragma unroll 1
        for (int lwstune_ix = 0; lwstune_ix < 16; lwstune_ix ++) { if (lwstune_x + lwstune_ix * 1 < lwstune_size_x) { lwstune_item lwstune_self = { lwstune_x + lwstune_ix * 1, 0, 0, lwstune_size_x, 1, 1 }; lwstune_body(& lwstune_self, a, d); } }
    }
}
');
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
    variant TEXT NOT NULL DEFAULT '',
    scalars TEXT NOT NULL DEFAULT '[]',
    family TEXT NOT NULL DEFAULT '',
    UNIQUE (config_id, device_id, variant, digest, scalars),
    FOREIGN KEY (device_id) REFERENCES devices (id)
);
INSERT INTO "problems" VALUES(1,1,'twice_5000_f32_5000_f32_5000_s32','20970e9352a684c707dc','twice','user',1.22877123795494487264e+01,'[12.287712379549449, 12.287712379549449]',NULL,'',1.79891857982646560668e+09,'','[[2, "i4", "88130000"]]','6cf2f67ae86fe2bb6b9f');
INSERT INTO "problems" VALUES(2,1,'twice_201_f32_201_f32_201_s32','20970e9352a684c707dc','twice','user',7.65105169117892902619e+00,'[7.651051691178929, 7.651051691178929]',NULL,'',1.79891857987789487846e+09,'','[[2, "i4", "c9000000"]]','6cf2f67ae86fe2bb6b9f');
INSERT INTO "problems" VALUES(3,1,'twice_173_f32_173_f32_173_s32','20970e9352a684c707dc','twice','user',7.43462822763672459558e+00,'[7.434628227636725, 7.434628227636725]',NULL,'',1.79891857989951419825e+09,'','[[2, "i4", "ad000000"]]','6cf2f67ae86fe2bb6b9f');
INSERT INTO "problems" VALUES(4,1,'twice_101_f32_101_f32_101_s32','20970e9352a684c707dc','twice','user',6.65821148275179464093e+00,'[6.658211482751795, 6.658211482751795]',NULL,'',1.79891857992121052744e+09,'','[[2, "i4", "65000000"]]','6cf2f67ae86fe2bb6b9f');
INSERT INTO "problems" VALUES(5,1,'twice_299_f32_299_f32_299_s32','20970e9352a684c707dc','twice','user',8.22400167419810479429e+00,'[8.224001674198105, 8.224001674198105]',NULL,'',1.79891857994270443913e+09,'','[[2, "i4", "2b010000"]]','6cf2f67ae86fe2bb6b9f');
INSERT INTO "problems" VALUES(6,1,'fill_100003_2a7ce8fe','9cbb04aabd7ead83a090','fill','captured',1.66096837546388371715e+01,'[16.609683754638837, 16.609683754638837]',NULL,'rtol=0 atol=0',1.79891858139697456359e+09,'e073baf5788135f12021','[]','2a7ce8fef07ce7936861');
CREATE TABLE program_runs (
    device_id INTEGER NOT NULL,
    program TEXT NOT NULL,
    started_at FLOAT NOT NULL,
    wall_seconds FLOAT NOT NULL,
    kernels TEXT NOT NULL,
    PRIMARY KEY (device_id, program),
    FOREIGN KEY (device_id) REFERENCES devices (id)
);
INSERT INTO "program_runs" VALUES(1,'f2.py',1.79891858047107720377e+09,2.74564504623413085937e-01,'[{"kernel": "fill", "launches": 9, "default_time_us": 3641.0190000000002, "time_us": 170.1881767976594, "outcome": "100003: local size 1024, 16 elements a work-item, constants compiled in", "config_ids": ["fill_100003_2a7ce8fe"]}]');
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
    tuned_at FLOAT NOT NULL, counts TEXT NOT NULL DEFAULT '{}', default_digest TEXT NOT NULL DEFAULT '', fixed_scalars TEXT, evidence TEXT NOT NULL DEFAULT '[]',
    FOREIGN KEY (problem_id) REFERENCES problems (id) ON DELETE CASCADE
);
INSERT INTO "results" VALUES(1,'16','{"VEC": 4}',7.622,'16','{"VEC": 1}',776.365,'[{"local_size": "16", "params": "{\"VEC\": 4}", "samples_us": [7.622, 8.152, 6.099, 7.772, 8.142, 6.78, 7.071]}, {"local_size": "16", "params": "{\"VEC\": 1}", "samples_us": [814.844, 769.886, 776.365]}]','3eb88b4e2cc81b3f7963','exhaustive',1.79891857982646560668e+09,'{"statuses": {"ok": 2}, "excluded": {}, "never_ran": {}, "untried": 0, "estimated": false}','ad4280c551430b72d3d4','[2]','[{"local_size": "16", "params": "{\"VEC\": 4}", "time_us": 7.622, "fixed_scalars": [2], "launches": [{"source": "650fd094dff61e89808d", "entry": "twice", "defines": [["VEC", 4]], "global_size": [1264], "local_size": [16], "global_offset": null, "arguments": [["memory", 0], ["memory", 1], "88130000"]}], "rule": ""}]');
INSERT INTO "results" VALUES(2,'16','{"VEC": 4}',1.00100000000000011191e+00,'16','{"VEC": 1}',36.956,'[{"local_size": "16", "params": "{\"VEC\": 4}", "samples_us": [1.032, 0.981, 0.981, 1.001, 1.051, 1.032, 0.991]}, {"local_size": "16", "params": "{\"VEC\": 1}", "samples_us": [37.306, 37.146, 36.965, 36.765, 36.956, 36.715, 36.786]}]','3eb88b4e2cc81b3f7963','exhaustive',1.79891857987789487846e+09,'{"statuses": {"ok": 2}, "excluded": {}, "never_ran": {}, "untried": 0, "estimated": false}','ff4fb41536524ca37dfc','[2]','[{"local_size": "16", "params": "{\"VEC\": 4}", "time_us": 1.0010000000000001, "fixed_scalars": [2], "launches": [{"source": "650fd094dff61e89808d", "entry": "twice", "defines": [["VEC", 4]], "global_size": [64], "local_size": [16], "global_offset": null, "arguments": [["memory", 0], ["memory", 1], "c9000000"]}], "rule": ""}]');
INSERT INTO "results" VALUES(3,'16','{"VEC": 4}',0.881,'16','{"VEC": 1}',31.908,'[{"local_size": "16", "params": "{\"VEC\": 4}", "samples_us": [0.912, 0.842, 0.832, 0.881, 2.704, 1.172, 0.841]}, {"local_size": "16", "params": "{\"VEC\": 1}", "samples_us": [31.758, 31.768, 31.908, 31.778, 31.998, 32.209, 32.85]}]','3eb88b4e2cc81b3f7963','exhaustive',1.79891857989951419825e+09,'{"statuses": {"ok": 2}, "excluded": {}, "never_ran": {}, "untried": 0, "estimated": false}','fdf9c9dc75591180fa96','[2]','[{"local_size": "16", "params": "{\"VEC\": 4}", "time_us": 0.881, "fixed_scalars": [2], "launches": [{"source": "650fd094dff61e89808d", "entry": "twice", "defines": [["VEC", 4]], "global_size": [48], "local_size": [16], "global_offset": null, "arguments": [["memory", 0], ["memory", 1], "ad000000"]}], "rule": ""}]');
INSERT INTO "results" VALUES(4,'16','{"VEC": 4}',0.811,'16','{"VEC": 1}',22.413,'[{"local_size": "16", "params": "{\"VEC\": 4}", "samples_us": [0.871, 0.811, 0.771, 0.611, 0.871, 0.782, 0.901]}, {"local_size": "16", "params": "{\"VEC\": 1}", "samples_us": [22.173, 22.354, 22.413, 22.404, 22.423, 22.603, 22.634]}]','3eb88b4e2cc81b3f7963','exhaustive',1.79891857992121052744e+09,'{"statuses": {"ok": 2}, "excluded": {}, "never_ran": {}, "untried": 0, "estimated": false}','40bbcfe9729c5e3843b9','[2]','[{"local_size": "16", "params": "{\"VEC\": 4}", "time_us": 0.811, "fixed_scalars": [2], "launches": [{"source": "650fd094dff61e89808d", "entry": "twice", "defines": [["VEC", 4]], "global_size": [32], "local_size": [16], "global_offset": null, "arguments": [["memory", 0], ["memory", 1], "65000000"]}], "rule": ""}]');
INSERT INTO "results" VALUES(5,'16','{"VEC": 4}',1.121,'16','{"VEC": 1}',52.218,'[{"local_size": "16", "params": "{\"VEC\": 4}", "samples_us": [1.052, 1.262, 1.152, 1.021, 1.121, 3.345, 1.052]}, {"local_size": "16", "params": "{\"VEC\": 1}", "samples_us": [52.719, 52.109, 52.048, 52.218, 52.368, 52.028, 52.308]}]','3eb88b4e2cc81b3f7963','exhaustive',1.79891857994270443913e+09,'{"statuses": {"ok": 2}, "excluded": {}, "never_ran": {}, "untried": 0, "estimated": false}','562fac68f46617b93db2','[2]','[{"local_size": "16", "params": "{\"VEC\": 4}", "time_us": 1.121, "fixed_scalars": [2], "launches": [{"source": "650fd094dff61e89808d", "entry": "twice", "defines": [["VEC", 4]], "global_size": [80], "local_size": [16], "global_offset": null, "arguments": [["memory", 0], ["memory", 1], "2b010000"]}], "rule": ""}]');
INSERT INTO "results" VALUES(6,'1024','{"constants": 1, "items_x": 16, "rewritten": 1, "strided": 0}',21.983,'1','{"constants": 0, "items_x": 1, "rewritten": 0, "strided": 0}',470.306,'[{"local_size": "1024", "params": "{\"constants\": 1, \"items_x\": 16, \"rewritten\": 1, \"strided\": 0}", "samples_us": [13.861, 22.164, 21.983, 21.963, 22.043, 21.903, 22.013]}, {"local_size": "1", "params": "{\"constants\": 0, \"items_x\": 1, \"rewritten\": 0, \"strided\": 0}", "samples_us": [470.306, 676.216, 385.87]}, {"local_size": "16", "params": "{\"constants\": 1, \"items_x\": 16, \"rewritten\": 1, \"strided\": 0}", "samples_us": [17.767, 28.012, 19.9, 27.011, 27.0, 26.91, 27.09]}, {"local_size": "128", "params": "{\"constants\": 1, \"items_x\": 256, \"rewritten\": 1, \"strided\": 0}", "samples_us": [19.168, 30.445, 19.62, 30.286, 30.726, 30.315, 30.396]}, {"local_size": "256", "params": "{\"constants\": 1, \"items_x\": 256, \"rewritten\": 1, \"strided\": 0}", "samples_us": [23.004, 30.365, 22.964]}]','ea3255e2f538b9202c08','exhaustive',1.79891858139697456359e+09,'{"statuses": {"ok": 5, "pruned": 11}, "excluded": {}, "never_ran": {}, "untried": 0, "estimated": false}','b71dfcdb36dace174eed','[]','[{"local_size": "1024", "params": "{\"constants\": 1, \"items_x\": 16, \"rewritten\": 1, \"strided\": 0}", "time_us": 21.983, "fixed_scalars": [], "launches": [{"source": "a4eedd2646ef6cd25eee", "entry": "fill", "defines": [], "global_size": [7168], "local_size": [1024], "global_offset": null, "arguments": [["memory", 0], "07000000"]}], "rule": "{\"config_id\": \"fill_100003_2a7ce8fe\", \"then\": {\"append_size\": false, \"global_size\": [7168], \"local_size\": [1024], \"per_item\": null, \"twin\": [\"// lwstune a4eedd2646ef6cd25eee\\n#line 1\\n#pragma clang diagnostic ignored \\\"-Weverything\\\"\\ntypedef struct { int x, y, z, size_x, size_y, size_z; } lwstune_item;\\ninline __attribute__((always_inline)) size_t lwstune_get_global_id(const __private lwstune_item *lwstune_self, uint lwstune_axis) {\\n    return lwstune_axis == 0 ? (size_t)lwstune_self->x + 0 : 0;\\n}\\n\\ninline __attribute__((always_inline)) void lwstune_body(const __private lwstune_item * lwstune_self, global int * a, int d) {\\n    a[lwstune_get_global_id(lwstune_self, 0)] = lwstune_get_global_id(lwstune_self, 0) / d;\\n}\\n\\n\\n__kernel void fill(__global uint4 * restrict lwstune_given_a, int lwstune_given_d) {\\n    int d = (int) 7;\\n    global int * a = (global int *) lwstune_given_a;\\n    const int lwstune_size_x = 100003;\\n    if (get_global_id(0) < 3) {\\n        uint lwstune_n = get_global_id(0) * 1;\\n        int lwstune_x;\\n        if (! (lwstune_n < 3)) return;\\n        if (lwstune_n < 3) {\\n            lwstune_x = 0 + (lwstune_n - 0) / 1 % 3;\\n            if (lwstune_x >= 0) lwstune_x += 100000;\\n        }\\n        lwstune_item lwstune_self = { lwstune_x, 0, 0, lwstune_size_x, 1, 1 };\\n        lwstune_body(& lwstune_self, a, d);\\n    }\\n    else {\\n        int lwstune_x = (int) (get_global_id(0) - 3) * 16;\\n        if (lwstune_x >= 0 && lwstune_x < 100000) {\\n            lwstune_x &= 131071;\\n#pragma unroll\\n            for (int lwstune_ix = 0; lwstune_ix < 16; lwstune_ix ++) { lwstune_item lwstune_self = { lwstune_x + lwstune_ix * 1, 0, 0, lwstune_size_x, 1, 1 }; lwstune_body(& lwstune_self, a, d); }\\n        }\\n    }\\n}\\n\\n\", \"fill\", \"\"]}, \"when\": {\"aliases\": [], \"alignment\": 16, \"buffers\": [0], \"device\": [\"Intel(R) OpenCL\", \"AMD EPYC\", \"2026.22.11.0.18_160000.xmain-hotfix\", \"OpenCL 3.1 (Build 0)\", 2], \"high\": [100003], \"kernel\": \"fill\", \"local_size\": [1], \"low\": [100003], \"multiple\": null, \"offset\": null, \"program\": \"fe707506c0924be16508e3b37bb0b35d\", \"scalars\": [[1, \"07000000\"]]}}"}, {"local_size": "1024", "params": "{\"constants\": 0, \"items_x\": 16, \"rewritten\": 1, \"strided\": 0}", "time_us": 187.702, "fixed_scalars": [], "launches": [{"source": "1cdc0e40a9d0703d400a", "entry": "fill", "defines": [], "global_size": [7168], "local_size": [1024], "global_offset": null, "arguments": [["memory", 0], "07000000", "a3860100"]}], "rule": "{\"config_id\": \"fill_100003_2a7ce8fe\", \"then\": {\"append_size\": true, \"global_size\": null, \"local_size\": [1024], \"per_item\": [16], \"twin\": [\"// lwstune 1cdc0e40a9d0703d400a\\n#line 1\\n#pragma clang diagnostic ignored \\\"-Weverything\\\"\\ntypedef struct { int x, y, z, size_x, size_y, size_z; } lwstune_item;\\ninline __attribute__((always_inline)) size_t lwstune_get_global_id(const __private lwstune_item *lwstune_self, uint lwstune_axis) {\\n    return lwstune_axis == 0 ? (size_t)lwstune_self->x + 0 : 0;\\n}\\n\\ninline __attribute__((always_inline)) void lwstune_body(const __private lwstune_item * lwstune_self, global int * a, int d) {\\n    a[lwstune_get_global_id(lwstune_self, 0)] = lwstune_get_global_id(lwstune_self, 0) / d;\\n}\\n\\n\\n__kernel void fill(__global uint4 * restrict lwstune_given_a, int d, int lwstune_size_x) {\\n    global int * a = (global int *) lwstune_given_a;\\n    int lwstune_x = (int) get_global_id(0) * 16;\\n    if (lwstune_x < lwstune_size_x - 15) {\\n        lwstune_x &= 1073741823;\\n#pragma unroll\\n        for (int lwstune_ix = 0; lwstune_ix < 16; lwstune_ix ++) { lwstune_item lwstune_self = { lwstune_x + lwstune_ix * 1, 0, 0, lwstune_size_x, 1, 1 }; lwstune_body(& lwstune_self, a, d); }\\n    }\\n    else if (lwstune_x < lwstune_size_x) {\\n#pragma unroll 1\\n        for (int lwstune_ix = 0; lwstune_ix < 16; lwstune_ix ++) { if (lwstune_x + lwstune_ix * 1 < lwstune_size_x) { lwstune_item lwstune_self = { lwstune_x + lwstune_ix * 1, 0, 0, lwstune_size_x, 1, 1 }; lwstune_body(& lwstune_self, a, d); } }\\n    }\\n}\\n\\n\", \"fill\", \"\"]}, \"when\": {\"aliases\": [], \"alignment\": 16, \"buffers\": [0], \"device\": [\"Intel(R) OpenCL\", \"AMD EPYC\", \"2026.22.11.0.18_160000.xmain-hotfix\", \"OpenCL 3.1 (Build 0)\", 2], \"high\": [200006], \"kernel\": \"fill\", \"local_size\": [1], \"low\": [50002], \"multiple\": [1], \"offset\": null, \"program\": \"fe707506c0924be16508e3b37bb0b35d\", \"scalars\": []}}"}]');
CREATE TABLE size_ranges (
    device_id INTEGER NOT NULL,
    family TEXT NOT NULL,
    low TEXT NOT NULL,
    high TEXT NOT NULL,
    scalars TEXT NOT NULL,
    kernel TEXT NOT NULL,
    digest TEXT NOT NULL,
    tuned_at FLOAT NOT NULL,
    description TEXT NOT NULL,
    PRIMARY KEY (device_id, family, low, high, scalars),
    FOREIGN KEY (device_id) REFERENCES devices (id)
);
INSERT INTO "size_ranges" VALUES(1,'6cf2f67ae86fe2bb6b9f','100','300','[]','twice','20970e9352a684c707dc',1.79891858014202523233e+09,'{"kernel": "twice", "family": "6cf2f67ae86fe2bb6b9f", "digest": "20970e9352a684c707dc", "low": [100], "high": [300], "configs": [[[16], {"VEC": 4}, [[100], [1], [[0]]], [[[[100], [1], [[0]]], [4], [["VEC", 4]], "round"]], []]], "measured": [[[100], 22.323, [0.881]], [[101], 22.174, [0.771]], [[173], 32.619, [0.871]], [[201], 37.617, [1.101]], [[299], 52.509, [1.122]]], "scalars": [], "formulas": [[0, [[[1, [[[0], 0, 1]]]]]], [1, [[[1, [[[0], 0, 1]]]]]], [2, [[[1, [[[0], 0, 1]]]]]]], "digests": [[[201], "371871899dd736609a7f"], [[173], "af5aa2b11ed82b82f049"], [[101], "428c41af711420166b6b"], [[299], "c37c86275e546b76d021"], [[100], "c5fbed52ae81bc648532"]], "source_digest": "650fd094dff61e89808d", "options": [], "usual_scalars": [[2, "i4", "64000000"]], "searched": "cdf7b5f64f1e3bfd7849", "compute_units": 0}');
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
INSERT INTO "trials" VALUES(1,'16','{"VEC": 1}','ok',767.232,'[767.232, 767.182, 767.502]','',1.79891857980893015867e+09);
INSERT INTO "trials" VALUES(1,'16','{"VEC": 4}','ok',7.351,'[6.67, 9.685, 7.351, 6.7, 9.655, 8.152, 6.98]','',1.79891857981104826922e+09);
INSERT INTO "trials" VALUES(2,'16','{"VEC": 1}','ok',37.156,'[37.156, 36.956, 37.245, 37.066, 37.286]','',1.7989185798680968285e+09);
INSERT INTO "trials" VALUES(2,'16','{"VEC": 4}','ok',1.121,'[1.031, 0.962, 1.121, 1.091, 1.162, 2.774, 3.485]','',1.7989185798689227104e+09);
INSERT INTO "trials" VALUES(3,'16','{"VEC": 1}','ok',32.228,'[32.429, 32.228, 31.787, 32.299, 31.918]','',1.79891857989051985738e+09);
INSERT INTO "trials" VALUES(3,'16','{"VEC": 4}','ok',1.152000000000000135e+00,'[1.042, 1.292, 0.811, 1.172, 1.152, 1.102, 1.201]','',1.79891857989136052129e+09);
INSERT INTO "trials" VALUES(4,'16','{"VEC": 1}','ok',22.524,'[22.584, 22.764, 22.314, 22.264, 22.524, 22.644, 22.384]','',1.79891857991177415848e+09);
INSERT INTO "trials" VALUES(4,'16','{"VEC": 4}','ok',0.881,'[0.862, 0.751, 0.971, 1.121, 0.731, 0.881, 1.252]','',1.79891857991260194779e+09);
INSERT INTO "trials" VALUES(5,'16','{"VEC": 1}','ok',52.168,'[52.189, 52.168, 52.72, 52.108]','',1.79891857993326234818e+09);
INSERT INTO "trials" VALUES(5,'16','{"VEC": 4}','ok',1.14200000000000012612e+00,'[1.232, 1.052, 0.921, 1.122, 4.116, 1.613, 1.142]','',1.79891857993406748773e+09);
INSERT INTO "trials" VALUES(6,'1','{"constants": 0, "items_x": 1, "rewritten": 0, "strided": 0}','ok',5.51228000000000065497e+02,'[767.212, 551.228, 388.684]','',1.79891858129514718061e+09);
INSERT INTO "trials" VALUES(6,'1024','{"constants": 0, "items_x": 1, "rewritten": 1, "strided": 0}','ok',165.498,'[165.238, 165.559, 165.498]','',1.79891858129749393456e+09);
INSERT INTO "trials" VALUES(6,'1024','{"constants": 1, "items_x": 16, "rewritten": 1, "strided": 0}','ok',14.281,'[17.065, 15.153, 14.342, 14.112, 14.281, 13.811, 14.041]','',1.79891858129817128176e+09);
INSERT INTO "trials" VALUES(6,'128','{"constants": 0, "items_x": 256, "rewritten": 1, "strided": 0}','pruned',162.214,'[162.214]','',1.79891858130024480822e+09);
INSERT INTO "trials" VALUES(6,'256','{"constants": 1, "items_x": 256, "rewritten": 1, "strided": 0}','pruned',21.812,'[21.812]','',1.79891858130090260504e+09);
INSERT INTO "trials" VALUES(6,'128','{"constants": 1, "items_x": 16, "rewritten": 1, "strided": 0}','pruned',23.495,'[23.495]','',1798918581.30235);
INSERT INTO "trials" VALUES(6,'1024','{"constants": 1, "items_x": 1, "rewritten": 1, "strided": 0}','pruned',4.62390000000000043209e+01,'[46.239]','',1.79891858130307936668e+09);
INSERT INTO "trials" VALUES(6,'16','{"constants": 1, "items_x": 256, "rewritten": 1, "strided": 0}','pruned',31.968,'[31.968]','',1.79891858130449724204e+09);
INSERT INTO "trials" VALUES(6,'128','{"constants": 1, "items_x": 1, "rewritten": 1, "strided": 0}','pruned',50.385,'[50.385]','',1.79891858130523562436e+09);
INSERT INTO "trials" VALUES(6,'128','{"constants": 1, "items_x": 256, "rewritten": 1, "strided": 0}','ok',19.579,'[19.44, 20.651, 19.259, 19.579, 19.85, 19.359, 20.27]','',1.79891858130649423593e+09);
INSERT INTO "trials" VALUES(6,'16','{"constants": 1, "items_x": 16, "rewritten": 1, "strided": 0}','ok',18.628,'[19.649, 18.628, 16.715, 16.685, 17.857, 19.088, 18.638]','',1.79891858130703687665e+09);
INSERT INTO "trials" VALUES(6,'16','{"constants": 1, "items_x": 1, "rewritten": 1, "strided": 0}','pruned',7.72160000000000081845e+01,'[77.216]','',1.79891858130845403666e+09);
INSERT INTO "trials" VALUES(6,'16','{"constants": 0, "items_x": 1, "rewritten": 1, "strided": 0}','pruned',1.68914000000000015687e+02,'[168.914]','',1.79891858130931782725e+09);
INSERT INTO "trials" VALUES(6,'16','{"constants": 0, "items_x": 256, "rewritten": 1, "strided": 0}','pruned',85.018,'[85.018]','',1.79891858131082773208e+09);
INSERT INTO "trials" VALUES(6,'128','{"constants": 0, "items_x": 1, "rewritten": 1, "strided": 0}','pruned',166.711,'[166.711]','',1.79891858131169509894e+09);
INSERT INTO "trials" VALUES(6,'256','{"constants": 0, "items_x": 256, "rewritten": 1, "strided": 0}','pruned',162.023,'[162.023]','',1.79891858131251120567e+09);
CREATE INDEX neighbours ON problems (device_id, kernel, digest, family, scale);
CREATE INDEX versions ON problems (config_id, device_id, variant, updated_at);
CREATE VIEW drivers AS
SELECT d.id AS device_id, d.platform, d.name AS device, d.driver, d.version AS device_version, d.compute_units,
       d.kind, d.copy_gbps,
       EXISTS (SELECT 1 FROM devices e
               WHERE e.platform = d.platform AND e.name = d.name AND d.compute_units IN (0, e.compute_units)
               AND (e.updated_at > d.updated_at OR e.compute_units > d.compute_units))
       AS replaced
FROM devices d;
CREATE VIEW winners AS
SELECT d.platform, d.device, d.driver, d.device_version, d.compute_units, d.kind, d.copy_gbps,
       p.config_id, p.variant, p.digest, p.scalars, p.family, p.kernel, p.origin, p.scale, p.coordinates,
       p.bytes_moved, p.updated_at,
       r.*,
       d.replaced
       OR p.digest != (SELECT q.digest FROM problems q
                       WHERE q.config_id = p.config_id AND q.device_id = p.device_id AND q.variant = p.variant
                       ORDER BY q.updated_at DESC LIMIT 1)
       AS superseded
FROM drivers d JOIN problems p ON p.device_id = d.device_id JOIN results r ON r.problem_id = p.id;
COMMIT;
