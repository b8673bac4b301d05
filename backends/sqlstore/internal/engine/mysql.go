package engine

import "regexp"

const mysqlTable = "table_schema = COALESCE({schema}, DATABASE()) AND table_name = '{name}'"

// MySQL is the dialect of MySQL and MariaDB.
var MySQL = &Dialect{
	name: "mysql", quote: "`",
	ddl: []string{`CREATE TABLE {table} (
  id         VARBINARY(229) NOT NULL PRIMARY KEY,
  namespace  VARBINARY(100) NOT NULL,
  format     SMALLINT       NOT NULL,
  version    BIGINT         NOT NULL,
  expires_at BIGINT,
  due_at     BIGINT,
  data       MEDIUMBLOB     NOT NULL,
  INDEX expires (namespace, expires_at, id),
  INDEX due (namespace, due_at, id)
) ENGINE = InnoDB`},
	// MariaDB puts a display width in the type of an integer.
	columns: `SELECT column_name, IF(data_type LIKE '%int' AND column_type NOT LIKE '%unsigned%', data_type, column_type), column_key = 'PRI'
		FROM information_schema.columns WHERE ` + mysqlTable,
	types: columnTypes{id: "varbinary(229)", namespace: "varbinary(100)", format: "smallint", integer: "bigint", data: "mediumblob"},
	unfit: []check{
		{"engine", "SELECT COUNT(*) FROM information_schema.tables WHERE engine <> 'InnoDB' AND " + mysqlTable,
			"its engine is not InnoDB"},
		{"indexes", "SELECT COUNT(DISTINCT index_name) < 2 FROM information_schema.statistics WHERE index_name IN ('due', 'expires') AND " + mysqlTable,
			"it lacks the index named due, or the one named expires"},
	},
	readOnly:    "SELECT CAST(@@read_only AS CHAR) NOT IN ('0', 'OFF') OR @@innodb_read_only",
	synchronous: "SELECT @@log_bin",

	begin: "BEGIN", forceIndex: true,
	selectMany: mysqlBatches.selectMany, applyMany: mysqlBatches.applyMany, classify: classifyMySQL,

	about: "SELECT VERSION(), TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(6)) DIV 1000",
	risks: []check{
		{"innodb_flush_log_at_trx_commit", "SELECT @@innodb_flush_log_at_trx_commit IN (0, 2)",
			"innodb_flush_log_at_trx_commit is not 1, so a crash or a power cut can undo recent writes and logouts: set it to 1"},
		{"sync_binlog", "SELECT @@log_bin AND @@sync_binlog <> 1",
			"sync_binlog is not 1, so a power cut can undo recent writes and logouts: set it to 1"},
		{"replication", "SELECT COUNT(*) FROM information_schema.processlist WHERE command LIKE 'Binlog Dump%'",
			"the server has replicas, and a failover can undo recent writes and logouts unless they are semi-synchronous, waiting AFTER_SYNC: check that they are"},
	},
}

// Left to itself, the server would read a small table whole, and lock all of it.
var mysqlBatches = literalBatches{from: "{table} FORCE INDEX (PRIMARY)", delete: "DELETE {table}", overwrite: "REPLACE"}

// unfitSessions are what a DSN's connections set right, and a caller's pool may not.
var unfitSessions = []check{
	{"autocommit", "SELECT NOT @@autocommit",
		"autocommit is off on these connections, so writes would not be kept: add autocommit=1 to the driver's DSN"},
	{"sql_mode", "SELECT @@sql_mode REGEXP 'ORACLE|EMPTY_STRING_IS_NULL'",
		"sql_mode has ORACLE or EMPTY_STRING_IS_NULL on these connections, which changes what is stored: add sql_mode=TRADITIONAL to the driver's DSN"},
}

// The driver's error has fields and no methods, and this package must not link it.
var mysqlErrorRE = regexp.MustCompile(`\bError (\d+)(?: \((\w{5})\))?: `)

func classifyMySQL(err error) fault {
	parts := mysqlErrorRE.FindStringSubmatch(err.Error())
	if parts == nil {
		return lost
	}
	switch parts[1] {
	case "1062":
		return duplicate
	case "1020", "1205", "1213": // changed since the snapshot; a lock wait ran out; a deadlock
		return contended
	case "1015", "1036", "1290", "1792", "1836", "1874": // read_only and innodb_read_only
		return demoted
	case "3819": // a CHECK constraint
		return rejected
	case "1927", "4031": // the server is ending the connection
		return lost
	}
	return classifyState(parts[2])
}
