package batch_test

import (
	"context"
	"fmt"

	"github.com/sojourn/sojourn/kit/batch"
)

func Example() {
	server := map[string]string{"a": "apple"}
	reads := batch.New(batch.Config[string, string]{
		Lanes: 2,
		Stops: batch.OnCancel,
		Run: func(_ context.Context, calls []batch.Call[string, string]) error {
			// A backend makes one round trip here, for all the calls.
			for i := range calls {
				calls[i].Out = server[calls[i].In]
			}
			return nil
		},
	})
	defer reads.Close()
	fmt.Println(reads.Do(context.Background(), "a"))
	// Output: apple <nil>
}
