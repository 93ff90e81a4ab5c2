-- A single user's thread. Its first run raised `i` and `j`. Its second answered `i`, and was live
-- when its process was killed.
PRAGMA application_id = 1095193929;
PRAGMA user_version = 1;
CREATE TABLE documents (
  id INTEGER PRIMARY KEY,
  key TEXT NOT NULL UNIQUE,
  user TEXT NOT NULL,
  list TEXT NOT NULL,
  revision INTEGER NOT NULL,
  updated INTEGER NOT NULL,
  used INTEGER NOT NULL,
  bytes INTEGER NOT NULL
) STRICT;
CREATE INDEX documents_by_list ON documents (list, updated, key);
CREATE INDEX documents_by_use ON documents (used);
CREATE TABLE parts (
  document INTEGER NOT NULL,
  name TEXT NOT NULL,
  value BLOB NOT NULL,
  UNIQUE (document, name)
) STRICT;
CREATE TABLE users (user TEXT PRIMARY KEY, bytes INTEGER NOT NULL) STRICT, WITHOUT ROWID;
INSERT INTO documents VALUES (1, '564665f0d7f3fb1e64f3dbf0e69869aeba4ccf17ff212b108c78c26ebf4a8c04', '7a3eeb416ec971f9cc5bb4cb9434f93cdf930c45a1026835478eec1344360ed7', 'f0804c5d851a57b05352f25aea42c194d058bbf515b19b9add9aec90d9562965', 3909692736636879133, 1798895799084, 1798895800003, 2337);
INSERT INTO parts VALUES (1, 'index:handle:563e376b32c056dafb69b84fc8ce9077', CAST('1' AS BLOB));
INSERT INTO parts VALUES (1, 'index:message:0061089a9b5edbb0f695c5dc40bb066d', CAST('{"position":3,"hash":"9237f5da3e5a187e8a54663e4767d70c","bytes":115,"kind":"other","calls":["c"]}' AS BLOB));
INSERT INTO parts VALUES (1, 'index:message:02a88887d97eeff8a12540e352c513ab', CAST('{"position":1,"hash":"8eadf1fc7acbc6756ef6550f369f0c1e","bytes":63,"kind":"aside"}' AS BLOB));
INSERT INTO parts VALUES (1, 'index:message:adb966569c3fa11a601fc008e706a6fc', CAST('{"position":0,"hash":"a84f0c87f3716fbee75579e08c9b0e8c","bytes":51,"kind":"user"}' AS BLOB));
INSERT INTO parts VALUES (1, 'index:message:c6b489b3024ba7b9d9a2fe6e5a36ff3e', CAST('{"position":2,"hash":"039c9b42ce9228a655b8f6ab75c6a472","bytes":45,"kind":"other"}' AS BLOB));
INSERT INTO parts VALUES (1, 'message:0061089a9b5edbb0f695c5dc40bb066d', CAST('{"role":"assistant","id":"c","toolCalls":[{"type":"function","id":"c","function":{"name":"pay","arguments":"{}"}}]}' AS BLOB));
INSERT INTO parts VALUES (1, 'message:02a88887d97eeff8a12540e352c513ab', CAST('{"role":"activity","id":"p","activityType":"plan","content":{}}' AS BLOB));
INSERT INTO parts VALUES (1, 'message:adb966569c3fa11a601fc008e706a6fc', CAST('{"role":"user","id":"u1","content":"é潮🌊\nu1"}' AS BLOB));
INSERT INTO parts VALUES (1, 'message:c6b489b3024ba7b9d9a2fe6e5a36ff3e', CAST('{"role":"assistant","id":"a1","content":"a1"}' AS BLOB));
INSERT INTO parts VALUES (1, 'run:3b9f80f38c0780beade3957e8693e95a', CAST('["i","j"]' AS BLOB));
INSERT INTO parts VALUES (1, 'state', CAST('{"n":1}' AS BLOB));
INSERT INTO parts VALUES (1, 'input', CAST('{"put":[{"key":"11ac3cc87b402638a244726357d138c8","entry":{"position":4,"hash":"f41e2379f2bbb0a14a7043a75c3df0a9","bytes":51,"kind":"user"},"json":"{\"role\":\"user\",\"id\":\"u2\",\"content\":\"é潮🌊\\nu2\"}"}],"remove":[],"order":{"next":5,"last":4},"closed_calls":[],"state":null,"sight":{"seen":[{"start":4,"end":5}],"is_current":false}}' AS BLOB));
INSERT INTO parts VALUES (1, 'head', CAST('{"format":1,"id":"t","version":1798895799038,"order":{"next":4,"last":3},"state":"a6af15a7aa27077cc848558fac1e0ac1","questions":{"open":[{"id":"j","json":"{\"id\":\"j\",\"reason\":\"tool_call\"}"}],"signals":[],"last_answer":{"run_id":"2","ids":["i"],"may_be_retried":false}},"waiting":[["c","0061089a9b5edbb0f695c5dc40bb066d"]],"unfinished":[],"latest":{"handle":"563e376b32c056dafb69b84fc8ce9077","run_id":"1","ending":"{\"type\":\"RUN_FINISHED\",\"threadId\":\"t\",\"runId\":\"1\"}"},"live":{"handle":"480ae66c9167afcb7914448357235c82","run_id":"2","version":1798895799083,"answered":{"open":[{"id":"i","json":"{\"id\":\"i\",\"reason\":\"tool_call\"}"},{"id":"j","json":"{\"id\":\"j\",\"reason\":\"tool_call\"}"}],"signals":[],"last_answer":null}},"former_until":0}' AS BLOB));
INSERT INTO parts VALUES (1, 'journal:480ae66c9167afcb7914448357235c82:0', CAST('{"type":"RUN_STARTED","threadId":"t","runId":"2"}
{"type":"TEXT_MESSAGE_CHUNK","messageId":"a2","delta":"a2"}
' AS BLOB));
INSERT INTO users VALUES ('7a3eeb416ec971f9cc5bb4cb9434f93cdf930c45a1026835478eec1344360ed7', 2337);
