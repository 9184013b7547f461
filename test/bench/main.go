// Command bench measures weir against a real API server. docs/performance.md gives the method.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"
)

type options struct {
	apps, rounds, commits int
	// against is the path of another build of weir, or empty.
	against string
}

type suite struct {
	name string
	run  func(context.Context, options)
}

var suites = []suite{
	{"first", firstSync}, {"bare", bareAlone}, {"daemon", plainDaemon}, {"kustomize", kustomizeDaemon},
	{"neighbours", neighbours}, {"faults", faults}, {"images", images}, {"helm", helmReleases},
	{"apps", manyApps}, {"hub", hub}, {"overload", overload}, {"replicas", replicas},
	{"failover", failover}, {"releases", manyReleases}, {"check", pullRequestCheck}, {"soak", soak},
}

func main() {
	var o options
	flag.IntVar(&o.apps, "apps", 1250, "apps, of four objects each, in 50 namespaces")
	flag.IntVar(&o.rounds, "rounds", 5, "rounds of the first sync")
	flag.IntVar(&o.commits, "commits", 5000, "commits of the soak")
	flag.StringVar(&o.against, "against", "", "another build of weir, which takes turns with this one at restarting")
	names := flag.String("run",
		"first,daemon,kustomize,neighbours,faults,images,helm,apps,hub,overload,replicas,failover,releases,check",
		"suites to run; there are also bare and soak")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, strings.Split(*names, ","), o)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, names []string, o options) (err error) {
	defer func() {
		cause := recover()
		if failed, ok := cause.(failure); ok {
			err = failed.error
		} else if cause != nil {
			panic(cause)
		}
	}()
	fmt.Printf("%d objects\n", namespaces+4*o.apps)
	for _, name := range names {
		i := slices.IndexFunc(suites, func(s suite) bool { return s.name == name })
		if i < 0 {
			return fmt.Errorf("there is no suite %q", name)
		}
		fmt.Printf("\n%s\n", name)
		suites[i].run(ctx, o)
	}
	return nil
}

// failure unwinds a suite, and so stops its servers. A benchmark that went wrong has nothing to report.
type failure struct{ error }

func check(err error) {
	if err != nil {
		panic(failure{err})
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func report(measure, format string, args ...any) {
	fmt.Printf("  %-52s %s\n", measure, fmt.Sprintf(format, args...))
}

func timed(work func()) time.Duration {
	began := time.Now()
	work()
	return time.Since(began)
}

type sample []time.Duration

func (s sample) median() time.Duration { return slices.Sorted(slices.Values(s))[len(s)/2] }

func (s sample) String() string {
	return fmt.Sprintf("%.3f s (%.3f to %.3f, of %d)", s.median().Seconds(), slices.Min(s).Seconds(),
		slices.Max(s).Seconds(), len(s))
}
