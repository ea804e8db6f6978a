package main

import (
	"bytes"
	"fmt"
	"html"
	"math"
)

// The chart's layout, in pixels. Its scale is logarithmic, so that a loss and a
// win by the same factor have bars of one length, either side of 1x.
const (
	chartWidth     = 1040
	chartTop       = 56
	lineHeight     = 22
	labelsEnd      = 500
	perDoubling    = 52
	smallestRatio  = 0.25
	largestRatio   = 64
	ratioLabelLeft = 980
)

func chartX(ratio float64) float64 {
	return labelsEnd + 16 + perDoubling*math.Log2(min(max(ratio, smallestRatio), largestRatio)/smallestRatio)
}

// drawChart returns an SVG with a bar for each ratio, and a tick at its target.
func drawChart(races []race) []byte {
	var bars bytes.Buffer
	y := chartTop
	for _, r := range races {
		for _, v := range r.verdicts() {
			if v.against != nil && !math.IsNaN(v.value) {
				drawBar(&bars, y, r.name, v)
				y += lineHeight
			}
		}
	}
	var svg bytes.Buffer
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d" font-family="sans-serif" font-size="12">
<rect width="100%%" height="100%%" fill="white"/>
<text x="12" y="22" font-size="14">quorate against its peers. Right of 1x is ahead. Tick: the target. Blue: met. Orange: missed. Grey: no target.</text>
`, chartWidth, y+8)
	for ratio := smallestRatio; ratio <= largestRatio; ratio *= 2 {
		fmt.Fprintf(&svg, `<path d="M%.1f %dV%d" stroke="#ddd"/><text x="%.1[1]f" y="%[4]d" text-anchor="middle">%[5]gx</text>`+"\n",
			chartX(ratio), chartTop-4, y, chartTop-10, ratio)
	}
	fmt.Fprintf(&svg, "%s</svg>\n", &bars)
	return svg.Bytes()
}

func drawBar(svg *bytes.Buffer, y int, rowName string, v verdict) {
	colour := "#e69f00"
	if v.goal == noGoal {
		colour = "#aaa"
	} else if v.met() {
		colour = "#2b8cc4"
	}
	label := html.EscapeString(fmt.Sprintf("%s: %s, against %s", rowName, v.what, v.against.label()))
	fmt.Fprintf(svg, `<text x="%d" y="%d" text-anchor="end">%s</text><text x="%d" y="%[2]d">%[5]sx</text>`,
		labelsEnd, y+12, label, ratioLabelLeft, number(v.value))
	fmt.Fprintf(svg, `<path d="M%.1f %dH%.1f" stroke="%s" stroke-width="14"/>`, chartX(1), y+8, chartX(v.value), colour)
	if v.goal != noGoal {
		fmt.Fprintf(svg, `<path d="M%.1f %dv20" stroke="black" stroke-width="2"/>`, chartX(v.goal), y-2)
	}
	svg.WriteByte('\n')
}
