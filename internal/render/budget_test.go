package render

import (
	"fmt"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
)

// The test is not parallel, since it changes the process's memory limit.
func TestFilesThatAddUpToMoreThanTheMemoryFailTheWholeRender(t *testing.T) {
	f := newSerialFixture(t)
	many := files{}
	for file := range 20 {
		var documents []string
		for i := range 100 {
			documents = append(documents, configMap(fmt.Sprintf("c-%d-%d", file, i)))
		}
		many[fmt.Sprintf("%d.yaml", file)] = strings.Join(documents, "---\n")
	}

	before := debug.SetMemoryLimit(8 << 20)
	result := f.render(many)
	debug.SetMemoryLimit(before)
	if len(result.Objects) != 0 || !slices.Equal(result.Failed, []string{"."}) ||
		!strings.Contains(problems(result), "more objects than fit in 4 MiB") {
		t.Fatalf("got %d objects, failed paths %q and problems %q", len(result.Objects), result.Failed, problems(result))
	}

	if result := f.render(files{"README.md": "Now there is room."}); len(result.Objects) != 2000 || len(result.Failed) != 0 {
		t.Errorf("with room, got %d objects and problems %q", len(result.Objects), problems(result))
	}
}
