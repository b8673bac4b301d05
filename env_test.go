package sojourn

import "testing"

func TestDSNFromEnv(t *testing.T) {
	for _, c := range []struct{ dsn, addr, port, want string }{
		{"", "", "", "bolt:sessions.db"},
		{" valkey://kv.example\n", "other.example", "1", "valkey://kv.example"},
		{"", "kv.example", "7000", "redis://kv.example:7000"},
		{"", "kv.example", "", "redis://kv.example:6379"},
		{"", "", "7000", "redis://localhost:7000"},
		{"", "2001:db8::1", "", "redis://[2001:db8::1]:6379"},
		{"", "[2001:db8::1]", "", "redis://[2001:db8::1]:6379"},
	} {
		t.Setenv("SESSION_DSN", c.dsn)
		t.Setenv("REDIS_PORT_6379_TCP_ADDR", c.addr)
		t.Setenv("REDIS_PORT_6379_TCP_PORT", c.port)
		if got := DSNFromEnv(); got != c.want {
			t.Errorf("got %s, want %s", got, c.want)
		}
	}
}
