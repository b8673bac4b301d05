package engine

const h2Table = "c.table_schema = COALESCE({schema}, CURRENT_SCHEMA) AND c.table_name = '{name}'"

// H2 is the dialect of H2 2, behind its PostgreSQL server.
var H2 = &Dialect{
	name: "h2", quote: `"`, marker: "$",
	// DDL commits, so the indexes are constraints: then they come with the table.
	ddl: []string{`CREATE TABLE {table} (
  id         VARBINARY(229)    PRIMARY KEY,
  namespace  VARBINARY(100)    NOT NULL,
  format     SMALLINT          NOT NULL,
  version    BIGINT            NOT NULL,
  expires_at BIGINT,
  due_at     BIGINT,
  data       VARBINARY(524288) NOT NULL,
  UNIQUE (namespace, expires_at, id),
  UNIQUE (namespace, due_at, id)
)`},
	columns: `SELECT c.column_name, c.data_type || COALESCE('(' || c.character_maximum_length || ')', ''),
		(SELECT COUNT(*) FROM information_schema.index_columns k JOIN information_schema.indexes i
			ON i.index_schema = k.index_schema AND i.index_name = k.index_name
			WHERE i.index_type_name = 'PRIMARY KEY' AND k.table_schema = c.table_schema AND k.table_name = c.table_name AND k.column_name = c.column_name)
		FROM information_schema.columns c WHERE ` + h2Table,
	types: columnTypes{
		id: "binary varying(229)", namespace: "binary varying(100)", format: "smallint", integer: "bigint", data: "binary varying(524288)",
	},
	readOnly: "SELECT CASE WHEN READONLY() THEN 1 ELSE 0 END",

	// A result that H2 caches during a commit can outlive that, and miss a logout. It caches
	// none that depends on chance.
	uncached: "RAND() >= 0 AND ",

	begin: "BEGIN", selectMany: h2Batches.selectMany, applyMany: h2Batches.applyMany, classify: classifyH2,

	about: "SELECT 'H2 ' || H2VERSION(), CAST(EXTRACT(EPOCH FROM CURRENT_TIMESTAMP) * 1000 AS BIGINT)",
	risks: []check{
		{"WRITE_DELAY", "SELECT 1 - SIGN(COUNT(*)) FROM information_schema.settings WHERE UPPER(setting_name) = 'WRITE_DELAY' AND setting_value = '0'",
			"H2 writes commits out after a delay, so a crash can undo recent writes and logouts: SET WRITE_DELAY 0"},
	},
}

var h2Batches = literalBatches{from: "{table}", delete: "DELETE", overwrite: "MERGE"}

func classifyH2(err error) fault {
	switch state := sqlState(err); state {
	case "23505":
		return duplicate
	case "HYT00", "90131": // a lock wait ran out; a concurrent update
		return contended
	case "90098", "90121": // the database is closed, or closing
		return lost
	default:
		return classifyState(state)
	}
}
