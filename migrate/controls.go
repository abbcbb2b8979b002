package migrate

import (
	"context"
	"fmt"
	"slices"

	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/hazard"
	"github.com/gormflake/gormflake/migrate/internal/runner"
)

// checkControls refuses a plan that would lock tables against the user's wish to
// choose the time, and warns wherever else a control does less than it seems to.
func checkControls(ctx context.Context, r *runner.Runner, p *Plan) error {
	p.rate = r.RowsPerSecond
	if p.Empty() || !slices.Contains([]Action{"", Enable, Prepare}, p.Request.Action) {
		return nil
	}
	var online []Group
	hold, byFile := r.Controls.HoldSwapFile, r.Controls.HoldSwapFile != "" || r.Controls.PauseFile != ""
	warn := func(format string, args ...any) {
		p.warn(hazard.Controls.On("", "Before you leave this running: "+fmt.Sprintf(format, args...)))
	}
	for _, d := range p.Databases {
		for _, g := range d.Groups {
			switch tables := engine.List(g.Tables); {
			case g.Mode == Online:
				online = append(online, g)
			case byFile:
				return fmt.Errorf("%s would be copied under locks (%s), which --hold-swap and --pause cannot "+
					"hold back: use --mode online, or leave those flags out", tables, g.Reason)
			case len(r.Replicas) > 0:
				warn("the locked copy of %s does not wait for replicas, and delays them by as long as it takes.",
					tables)
			}
		}
	}
	switch {
	case byFile && len(online) == 0:
		warn("there is no online copy to make, so --hold-swap and --pause hold none of these steps back.")
	case hold != "" && !r.Controls.HoldsSwap():
		warn("%s does not exist. Create it, or the swap comes as soon as the copy is done.", hold)
	}
	if hold != "" && len(online) > 1 {
		warn("there are %d copies, and each begins only after the swap of the one before. To have all ready at once, "+
			"run apply --widen-only for each shard side by side; within one database they take turns.", len(online))
	}
	return r.CheckReplicas(ctx)
}
