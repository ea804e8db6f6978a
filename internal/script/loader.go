package script

import (
	"fmt"
	"io/fs"
	"maps"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"
)

// A Library is a folder of Lua modules, and the constants that they get from Go.
//
// Each file is the body of a function. It names its inputs with require, and returns
// its value. It runs at most once in a batch, when it is first required: Redis runs the
// whole script for each batch, and building every module would double a batch's cost.
type Library struct {
	Prefix string // of its modules' names, such as "lock."
	Files  fs.FS  // has them as lua/NAME.lua
	// Constants are written go.NAME in the files. Assemble puts their values in
	// those places, so they cost nothing.
	Constants map[string]Literal
}

// A Literal is a value as it is written in Lua.
type Literal string

// Number returns the literal of a number that is not negative.
func Number(n int64) Literal { return Literal(strconv.FormatInt(n, 10)) }

// Text returns the literal of a printable ASCII string.
func Text[S ~string](text S) Literal { return Literal(strconv.Quote(string(text))) }

// Letter returns the literal of a string of one character.
func Letter[B ~byte | ~rune](letter B) Literal { return Text(string(rune(letter))) }

// Table returns the literal of a table of strings.
func Table[K ~string](entries map[K]string) Literal {
	var fields []string
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		fields = append(fields, fmt.Sprintf("[%s] = %s", Text(key), Text(entries[key])))
	}
	return Literal("{" + strings.Join(fields, ", ") + "}")
}

// textList returns the literal of a list of strings.
func textList(texts []string) Literal {
	var items []string
	for _, text := range texts {
		items = append(items, string(Text(text)))
	}
	return Literal("{" + strings.Join(items, ", ") + "}")
}

// A Script is the Lua that a node runs.
type Script struct {
	Source string
	SHA    string
}

// The script is a require function that has every module inside, and a call of main. The table
// of modules starts with room for eight, since each time that it grows costs a batch 2%.
const (
	scriptStart = `local modules = {main = false, batch = false, keys = false, marker = false, memory = false}
local function require(name)
local module = modules[name]
if module then return module
`
	moduleFormat = "elseif name == '%s' then module = (function()\n%s\nend)()\n"
	scriptEnd    = `end
modules[name] = module
return module
end
return require('main')
`
)

// Assemble joins this package's modules and those of the primitives. For each prefix
// of a field, sweepModules names the module whose function sweep clears such fields.
// It panics if a file cannot be read, or uses a constant that it has not been given.
func Assemble(sweepModules map[Prefix]string, primitives ...Library) *Script {
	source := scriptStart
	for _, library := range slices.Concat([]Library{ownLibrary(sweepModules)}, primitives) {
		source += library.modules()
	}
	source += scriptEnd
	return &Script{Source: source, SHA: redis.NewScript(source).Hash()}
}

func (l Library) modules() string {
	files, _ := fs.Glob(l.Files, "lua/*.lua") // only a malformed pattern is an error
	var all strings.Builder
	for _, file := range files {
		body, err := fs.ReadFile(l.Files, file)
		if err != nil {
			panic(err)
		}
		name := l.Prefix + strings.TrimSuffix(path.Base(file), ".lua")
		fmt.Fprintf(&all, moduleFormat, name, l.withConstants(name, string(body)))
	}
	return all.String()
}

var constantUse = regexp.MustCompile(`go\.[A-Z_]+`)

func (l Library) withConstants(module, body string) string {
	return constantUse.ReplaceAllStringFunc(body, func(use string) string {
		name := strings.TrimPrefix(use, "go.")
		if value, ok := l.Constants[name]; ok {
			return string(value)
		}
		if value, ok := sharedConstants[name]; ok {
			return string(value)
		}
		panic(fmt.Sprintf("Lua module %s uses %s, which Go does not define", module, use))
	})
}
