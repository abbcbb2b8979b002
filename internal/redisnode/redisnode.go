// Package redisnode checks the Redis server that holds a key.
package redisnode

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/gormflake/gormflake/internal/await"
)

// Check refuses a client that may not reach the key's one primary, and warns
// of settings under which that server can forget a write it acknowledged.
func Check(ctx context.Context, client redis.UniversalClient, key string, logger *slog.Logger) error {
	if client == nil {
		return errors.New("the Redis client is nil")
	}
	if _, ring := client.(*redis.Ring); ring {
		return errors.New("a Ring moves keys to another server when one fails, which would repeat IDs: " +
			"use a Client or a ClusterClient")
	}
	risks, err := await.Call(ctx, func() ([]string, error) { return inspect(ctx, client, key) })
	if len(risks) > 0 {
		logger.Warn("gormflake: this Redis can lose acknowledged writes, and IDs could then repeat",
			"key", key, "reasons", strings.Join(risks, "; "))
	}
	return err
}

func inspect(ctx context.Context, client redis.UniversalClient, key string) (risks []string, err error) {
	if cluster, ok := client.(*redis.ClusterClient); ok {
		if client, err = cluster.MasterForKey(ctx, key); err != nil {
			return nil, fmt.Errorf("cannot reach Redis: %w", err)
		}
	}
	if err := client.Ping(ctx).Err(); err != nil {
		return nil, fmt.Errorf("cannot reach Redis: %w", err)
	}
	// Hosted services and ACLs often withhold INFO or CONFIG.
	text, infoErr := client.Info(ctx).Result()
	config, configErr := client.ConfigGet(ctx, "*append*").Result()
	info := map[string]string{}
	for line := range strings.Lines(text) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), ":")
		info[name] = value
	}
	if info["role"] == "slave" {
		return nil, errors.New("this Redis is a replica, whose answers may be out of date: connect to its primary")
	}
	switch {
	case info["aof_enabled"] == "0" || config["appendonly"] == "no":
		risks = append(risks, "appendonly is off: set appendonly yes and appendfsync always")
	case configErr != nil || config["appendfsync"] == "":
		risks = append(risks, "CONFIG GET is refused: make sure of appendonly yes and appendfsync always")
	case config["appendfsync"] != "always":
		risks = append(risks, "appendfsync is "+config["appendfsync"]+": set it to always")
	case config["no-appendfsync-on-rewrite"] == "yes":
		risks = append(risks, "no-appendfsync-on-rewrite is on: set it to no")
	}
	if infoErr != nil {
		return append(risks, "INFO is refused: make sure that this is the primary, "+
			"and that it evicts no key without an expiry"), nil
	}
	if policy := info["maxmemory_policy"]; strings.HasPrefix(policy, "allkeys-") && info["maxmemory"] != "0" {
		risks = append(risks, "maxmemory-policy is "+policy+": set it to noeviction or a volatile-* policy")
	}
	if n := info["connected_slaves"]; n != "" && n != "0" {
		risks = append(risks, "it has replicas, which lag: promote one only after it has caught up")
	}
	return risks, nil
}
