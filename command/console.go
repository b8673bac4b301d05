package command

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"strings"
	"sync"
	"text/tabwriter"
	"time"

	"github.com/schollz/progressbar/v3"

	"github.com/sojourn/sojourn/command/internal/safetext"
)

// console is the only way to the terminal, and escapes all that passes. Results
// go to out, from one goroutine; everything else goes to err, from any.
type console struct {
	in  io.Reader
	out *bufio.Writer // keeps its first error for flush
	err io.Writer

	inTerminal, errTerminal bool

	mu  sync.Mutex // guards err and bar
	bar *progressbar.ProgressBar
}

func newConsole(in io.Reader, out, err io.Writer) *console {
	return &console{in: in, out: bufio.NewWriter(out), err: err}
}

// line prints one line of the result.
func (c *console) line(format string, args ...any) {
	_, _ = fmt.Fprintln(c.out, strings.TrimRight(safetext.Line(fmt.Sprintf(format, args...)), " "))
}

// table prints rows in aligned columns.
func (c *console) table(rows [][]string) {
	var aligned strings.Builder
	w := tabwriter.NewWriter(&aligned, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for _, cell := range row {
			_, _ = io.WriteString(w, safetext.Line(cell)+"\t")
		}
		_, _ = io.WriteString(w, "\n")
	}
	_ = w.Flush() // A Builder cannot fail.
	for line := range strings.Lines(aligned.String()) {
		c.line("%s", strings.TrimSuffix(line, "\n"))
	}
}

// object prints v as one line of JSON.
func (c *console) object(v any) error {
	text, err := safetext.JSON(v)
	if err == nil {
		_, err = fmt.Fprintln(c.out, text)
	}
	return err
}

// flush shows the result so far.
func (c *console) flush() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.clearBar()
	return c.out.Flush()
}

// note prints an error, a warning or a hint.
func (c *console) note(format string, args ...any) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.clearBar()
	text := strings.TrimPrefix(fmt.Sprintf(format, args...), "sojourn: ")
	_, _ = fmt.Fprintln(c.err, "sojourn:", safetext.Message(text))
}

// confirm asks a question, and reports whether the answer was yes.
func (c *console) confirm(ctx context.Context, question string) (bool, error) {
	_, _ = fmt.Fprint(c.err, safetext.Line(question), " [y/N] ")
	answer := make(chan string, 1)
	go func() {
		text, _ := bufio.NewReader(c.in).ReadString('\n') // No answer is no.
		answer <- text
	}()
	select {
	case text := <-answer:
		text = strings.ToLower(strings.TrimSpace(text))
		return text == "y" || text == "yes", nil
	case <-ctx.Done():
		_, _ = fmt.Fprintln(c.err)
		return false, ctx.Err()
	}
}

// unknownTotal makes a progress bar count with no end: no store tells its size.
const unknownTotal = -1

// progress shows a bar in place of any other, if there is a terminal to show it.
func (c *console) progress(doing string, total int) {
	c.endProgress()
	if !c.errTerminal {
		return
	}
	opts := []progressbar.Option{
		progressbar.OptionSetWriter(c.err),
		progressbar.OptionSetDescription(doing),
		progressbar.OptionShowCount(),
		progressbar.OptionShowTotalBytes(total != unknownTotal),
		progressbar.OptionSetPredictTime(false),
		progressbar.OptionSetSpinnerChangeInterval(0), // Only step draws, under c.mu.
		progressbar.OptionThrottle(100 * time.Millisecond),
		progressbar.OptionClearOnFinish(),
	}
	if total == unknownTotal {
		opts = append(opts, progressbar.OptionShowIts(), progressbar.OptionSetItsString("records"))
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.bar = progressbar.NewOptions(total, opts...)
}

// step moves the bar on by one.
func (c *console) step() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.bar != nil {
		_ = c.bar.Add(1) // The work matters more than its bar.
	}
}

func (c *console) endProgress() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.clearBar()
	c.bar = nil
}

func (c *console) clearBar() {
	if c.bar != nil {
		_ = c.bar.Clear()
	}
}
