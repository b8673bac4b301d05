package main

import (
	"bytes"
	"fmt"
	"html"
)

// drawChart draws each row's two ratios as bars, in SVG.
func drawChart(bars []bar) []byte {
	const left, top, width, step = 170, 64, 520, 38
	most := 1.0
	for _, b := range bars {
		most = max(most, b.first.ratio(), b.second.ratio())
	}
	bottom := top + step*len(bars)
	var svg bytes.Buffer
	put := func(format string, args ...any) { fmt.Fprintf(&svg, format+"\n", args...) }
	put(`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 750 %d" font-family="sans-serif" font-size="13" fill="#222">`, bottom+28)
	put(`<rect width="100%%" height="100%%" fill="#fff"/>`)
	put(`<text x="16" y="24" font-size="15" font-weight="bold">Everyday traffic, as a multiple of the best peer's rate at the same idle timeout</text>`)
	series := []struct{ label, colour string }{{"through the middleware", "#1f6f8b"}, {"over HTTP", "#e0a030"}}
	for k, s := range series {
		put(`<rect x="%d" y="38" width="12" height="12" fill="%s"/><text x="%d" y="49">%s</text>`, left+180*k, s.colour, left+180*k+17, s.label)
	}
	for i, b := range bars {
		y := top + step*i
		put(`<text x="%d" y="%d" text-anchor="end">%s</text>`, left-10, y+19, html.EscapeString(b.name))
		for k, ratio := range []float64{b.first.ratio(), b.second.ratio()} {
			length := width * ratio / most
			put(`<rect x="%d" y="%d" width="%.0f" height="14" fill="%s"/><text x="%.0f" y="%d" font-size="12">%.1f×</text>`,
				left, y+15*k, length, series[k].colour, left+length+5, y+15*k+11, ratio)
		}
	}
	one := left + width/most
	put(`<path d="M%.0f %dV%d" stroke="#222" stroke-dasharray="3"/><text x="%.0f" y="%d" text-anchor="middle">the peer</text>`, one, top-4, bottom, one, bottom+16)
	put(`</svg>`)
	return svg.Bytes()
}
