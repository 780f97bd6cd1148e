# gnuplot -c plots.gp DATA_DIR PLOT_DIR. The data has a file PLOT.CONTENDER.tsv for each curve.
set terminal svg size 720,400 background "white"
set logscale x 2
set logscale y 10
set format x "%.0b %BB"
set xtics 8, 8
set xrange [8:4194304]
set xlabel "message size"
set grid
set key left top
set style data linespoints
set datafile separator tab

array plots = ["latency", "bandwidth"]
array labels = ["half a round trip, µs", "GB/s"]
do for [i = 1:2] {
	prefix = ARG1 . "/" . plots[i] . "."
	versions = system("ls '" . ARG1 . "' | sed -n 's/^" . plots[i] . ".UCX \\(.*\\).tsv/\\1/p'")
	set output ARG2 . "/" . plots[i] . ".svg"
	set title "Sends between two processes: " . plots[i]
	set ylabel labels[i]
	plot prefix . "ours.tsv" linewidth 2 title "NuDAPL shm", \
		for [version in versions] prefix . "UCX " . version . ".tsv" title "UCX " . version
}
