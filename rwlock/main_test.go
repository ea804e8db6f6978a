package rwlock_test

import (
	"flag"
	"log"
	"testing"

	"github.com/redis/go-redis/v9/logging"
	"go.uber.org/goleak"
)

func TestMain(m *testing.M) {
	// The parallel tests mostly wait, so more can run than there are processors.
	// The command line is parsed later, and overrides this.
	if err := flag.Set("test.parallel", "8"); err != nil {
		log.Fatal(err)
	}
	logging.Disable()
	goleak.VerifyTestMain(m)
}
