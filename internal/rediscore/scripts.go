package rediscore

import (
	"crypto/sha1"
	_ "embed"
	"fmt"
	"os"
)

// smallGrowth is by how many bytes upkeep may grow a record on a full server. A touch can record
// a longer address and user agent, and an end its reason.
const smallGrowth = 384

var (
	//go:embed write.lua
	writeTemplate string
	//go:embed index.lua
	indexSource string

	// As Lua locals, the constants would cost each call a tenth of its time.
	writeSource = os.Expand(writeTemplate, func(name string) string {
		return fmt.Sprint(map[string]any{
			"CREATE": opCreate, "DELETE_ANY": opDeleteAny,
			"BESIDE": indexBeside, "ASK": indexAsk, "HELD": indexHeld,
			"DONE": statusDone, "DONE_UNDUE": statusDoneUndue, "NOT_FOUND": statusNotFound, "EXISTS": statusExists,
			"CONFLICT": statusConflict, "CORRUPT": statusCorrupt, "FORMAT": statusFormat,
			"NEEDS_HOLD": statusNeedsHold, "LATE": statusLate, "UPKEEP": upkeep, "SMALL_GROWTH": smallGrowth,
		}[name])
	})

	writeScript = scriptName(writeSource)
	indexScript = scriptName(indexSource)

	// scripts has the sources by the names that EVALSHA takes.
	scripts = map[string]string{writeScript: writeSource, indexScript: indexSource}
)

func scriptName(source string) string { return fmt.Sprintf("%x", sha1.Sum([]byte(source))) }
