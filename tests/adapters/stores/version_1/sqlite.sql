CREATE TABLE paladin_entries (
	conversation TEXT NOT NULL, 
	place INTEGER NOT NULL, 
	number INTEGER NOT NULL, 
	turn TEXT NOT NULL, 
	entry TEXT NOT NULL, 
	PRIMARY KEY (conversation, place, number)
);
INSERT INTO "paladin_entries" VALUES('ada/analyst',1,0,'ada/second:0','{"message":{"role":"user","content":"nul \u0000, lone \ud800, line\r\nend, ''quote\" \\ %s :x ? \u00e9 \ud83d\udc27","facts":{"nul \u0000, lone \ud800, line\r\nend, ''quote\" \\ %s :x ? \u00e9 \ud83d\udc27":[1,1.0,1180591620717411303424,true,null,Infinity]},"images":[{"media_type":"image/png","data":"iVBORw0KGgo="}],"attachments":[{"name":"frame","text":"3 rows","facts":{"rows":3},"image":{"media_type":"image/png","data":"iVBORw0KGgo="}}],"calls":[],"reasoning":"","opaque":null,"call_id":"","tool_name":"","failed":false},"turn_id":"ada/second:0","created_at":"2026-01-02T03:04:05.678901+00:00"}');
INSERT INTO "paladin_entries" VALUES('ada/analyst',1,1,'ada/second:0','{"message":{"role":"assistant","content":"","facts":null,"images":[],"attachments":[],"calls":[{"id":"call_1","name":"lookup","arguments":"{\"city\": \"Oslo\""}],"reasoning":"Look it up.","opaque":{"provider":"anthropic","data":[{"signature":"c2ln","z":0,"a":1}]},"call_id":"","tool_name":"","failed":false},"turn_id":"ada/second:0","created_at":"2026-01-02T03:04:05.678901+00:00"}');
INSERT INTO "paladin_entries" VALUES('ada/analyst',1,2,'ada/second:0','{"message":{"role":"tool","content":"No.","facts":null,"images":[],"attachments":[],"calls":[],"reasoning":"","opaque":null,"call_id":"call_1","tool_name":"lookup","failed":true},"turn_id":"ada/second:0","created_at":"2026-01-02T03:04:05.678901+00:00"}');
INSERT INTO "paladin_entries" VALUES('ada/analyst',1,3,'ada/second:0','{"message":{"role":"assistant","content":"It cannot be found.","facts":null,"images":[],"attachments":[],"calls":[],"reasoning":"","opaque":null,"call_id":"","tool_name":"","failed":false},"turn_id":"ada/second:0","created_at":"2026-01-02T03:04:05.678901+00:00"}');
INSERT INTO "paladin_entries" VALUES('ada/analyst',2,0,'nul \u0000, lone \ud800, line\r\nend, ''quote\" \\ %s :x ? \u00e9 \ud83d\udc27','{"message":{"role":"user","content":"nul \u0000, lone \ud800, line\r\nend, ''quote\" \\ %s :x ? \u00e9 \ud83d\udc27","facts":{"nul \u0000, lone \ud800, line\r\nend, ''quote\" \\ %s :x ? \u00e9 \ud83d\udc27":[1,1.0,1180591620717411303424,true,null,Infinity]},"images":[{"media_type":"image/png","data":"iVBORw0KGgo="}],"attachments":[{"name":"frame","text":"3 rows","facts":{"rows":3},"image":{"media_type":"image/png","data":"iVBORw0KGgo="}}],"calls":[],"reasoning":"","opaque":null,"call_id":"","tool_name":"","failed":false},"turn_id":"nul \u0000, lone \ud800, line\r\nend, ''quote\" \\ %s :x ? \u00e9 \ud83d\udc27","created_at":"2026-01-02T03:04:05.678901+00:00"}');
INSERT INTO "paladin_entries" VALUES('ada/analyst',2,1,'nul \u0000, lone \ud800, line\r\nend, ''quote\" \\ %s :x ? \u00e9 \ud83d\udc27','{"message":{"role":"assistant","content":"It cannot be found.","facts":null,"images":[],"attachments":[],"calls":[],"reasoning":"","opaque":null,"call_id":"","tool_name":"","failed":false},"turn_id":"nul \u0000, lone \ud800, line\r\nend, ''quote\" \\ %s :x ? \u00e9 \ud83d\udc27","created_at":"2026-01-02T03:04:05.678901+00:00"}');
INSERT INTO "paladin_entries" VALUES('nul \u0000, lone \ud800, line\r\nend, ''quote\" \\ %s :x ? \u00e9 \ud83d\udc27',1,0,'nul \u0000, lone \ud800, line\r\nend, ''quote\" \\ %s :x ? \u00e9 \ud83d\udc27','{"message":{"role":"user","content":"nul \u0000, lone \ud800, line\r\nend, ''quote\" \\ %s :x ? \u00e9 \ud83d\udc27","facts":{"nul \u0000, lone \ud800, line\r\nend, ''quote\" \\ %s :x ? \u00e9 \ud83d\udc27":[1,1.0,1180591620717411303424,true,null,Infinity]},"images":[{"media_type":"image/png","data":"iVBORw0KGgo="}],"attachments":[{"name":"frame","text":"3 rows","facts":{"rows":3},"image":{"media_type":"image/png","data":"iVBORw0KGgo="}}],"calls":[],"reasoning":"","opaque":null,"call_id":"","tool_name":"","failed":false},"turn_id":"nul \u0000, lone \ud800, line\r\nend, ''quote\" \\ %s :x ? \u00e9 \ud83d\udc27","created_at":"2026-01-02T03:04:05.678901+00:00"}');
INSERT INTO "paladin_entries" VALUES('nul \u0000, lone \ud800, line\r\nend, ''quote\" \\ %s :x ? \u00e9 \ud83d\udc27',1,1,'nul \u0000, lone \ud800, line\r\nend, ''quote\" \\ %s :x ? \u00e9 \ud83d\udc27','{"message":{"role":"assistant","content":"It cannot be found.","facts":null,"images":[],"attachments":[],"calls":[],"reasoning":"","opaque":null,"call_id":"","tool_name":"","failed":false},"turn_id":"nul \u0000, lone \ud800, line\r\nend, ''quote\" \\ %s :x ? \u00e9 \ud83d\udc27","created_at":"2026-01-02T03:04:05.678901+00:00"}');
CREATE TABLE paladin_tools (
	name TEXT NOT NULL, 
	armament TEXT NOT NULL, 
	PRIMARY KEY (name)
);
INSERT INTO "paladin_tools" VALUES('get_time','{"name":"get_time","description":"The time in a zone.","parameters":{"type":"object","properties":{"zone":{},"at":{}},"required":["zone"]},"required_params":["zone"],"source":"mcp:clock","origin":{"command":["mcp-server-time"],"tool":"get_time"}}');
INSERT INTO "paladin_tools" VALUES('nul \u0000, lone \ud800, line\r\nend, ''quote\" \\ %s :x ? \u00e9 \ud83d\udc27','{"name":"nul \u0000, lone \ud800, line\r\nend, ''quote\" \\ %s :x ? \u00e9 \ud83d\udc27","description":"nul \u0000, lone \ud800, line\r\nend, ''quote\" \\ %s :x ? \u00e9 \ud83d\udc27","parameters":{"type":"object"},"required_params":["city"],"source":"function","origin":{}}');
CREATE TABLE paladin_versions (
	part TEXT NOT NULL, 
	version INTEGER NOT NULL, 
	PRIMARY KEY (part)
);
INSERT INTO "paladin_versions" VALUES('registry',1);
INSERT INTO "paladin_versions" VALUES('garrison',1);
CREATE INDEX paladin_entries_by_turn ON paladin_entries (conversation, turn);
