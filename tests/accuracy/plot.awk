# Draws predicted against measured step time as SVG, a panel for each set. Lines are: set measured
# predicted. The Aleph Alpha runs are left out, since their licence is not permissive.
function decades(value) { return log(value) / log(10) }
function along(s, value) { return SIDE * (decades(value) - low[s]) / (high[s] - low[s]) }
function text(x, y, anchor, words) { printf "<text x='%.0f' y='%.0f' text-anchor='%s'>%s</text>\n", x, y, anchor, words }

function panel(s,    i, power, step, tick, at, dot, drawn) {
    low[s] -= 0.08; high[s] += 0.08
    printf "<rect width='%d' height='%d' fill='none' stroke='#999'/><path d='M0 %dL%d 0' stroke='#999'/>\n", SIDE, SIDE, SIDE, SIDE
    text(SIDE / 2, -7, "middle", s " (" count[s] " runs)")
    for (power = -2; power <= 3; power++)
        for (i = split(high[s] - low[s] > 1.2 ? "1" : high[s] - low[s] > 0.6 ? "1 2 5" : "0.9 1.2 1.5", step, " "); i; i--) {
            at = along(s, tick = step[i] * 10 ^ power)
            if (at < 0 || at > SIDE) continue
            text(at, SIDE + 14, "middle", tick)
            text(-4, SIDE - at + 4, "end", tick)
        }
    printf "<path stroke='#1769aa' stroke-width='4' stroke-linecap='round' opacity='0.7' d='"
    for (i = 1; i <= count[s]; i++) {
        dot = sprintf("M%.0f %.0fh0", along(s, measured[s, i]), SIDE - along(s, predicted[s, i]))
        if (!drawn[dot]++) printf "%s", dot
    }
    print "'/>"
}

$1 != "alephalpha" {
    if (!count[$1]++) { order[++n] = $1; low[$1] = 99; high[$1] = -99 }
    measured[$1, count[$1]] = $2; predicted[$1, count[$1]] = $3
    for (i = 2; i <= 3; i++) {
        if (decades($i) < low[$1]) low[$1] = decades($i)
        if (decades($i) > high[$1]) high[$1] = decades($i)
    }
}

END {
    SIDE = 170
    print "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 880 480' font-family='sans-serif' font-size='12'>"
    print "<rect width='880' height='480' fill='white'/>"
    text(440, 470, "middle", "Seconds a step, on logarithmic axes: measured across, predicted upwards")
    for (p = 0; p < n; p++) {
        printf "<g transform='translate(%d %d)'>\n", 42 + p % 4 * 215, 28 + int(p / 4) * 220
        panel(order[p + 1])
        print "</g>"
    }
    print "</svg>"
}
