package dsn

import (
	"errors"
	"net/url"
	"regexp"
	"strings"
)

const hostAndPort = `(?:\[[^\]]*\]|[^:/@?]*)(?::\d+)?`

var (
	// upToOptions matches a well-formed address and the name of its first option.
	upToOptions = regexp.MustCompile(
		`^(?:[^/?]*@)?` + hostAndPort + `(?:,\s*` + hostAndPort + `)*(?:/[^@?]*)?\?[\w.-]+=`)
	// optionWithAt matches the start of an option in whose value an @ is to be expected.
	optionWithAt = regexp.MustCompile(`(?i)[?&](?:amp;)?[\w.-]*` +
		`(?:user|pass|name|options|key|ssl|role|schema|krb|attributes|variables|\w[_.]\w)[\w.-]*=[^&]*$`)

	errAddress = errors.New("the DSN's address is not host:port/database?options")
)

// SplitURL parses what follows "://". Unlike url.Parse it takes a password as
// people type it, with @, #, / or ? unescaped, and its error repeats nothing.
// The host can be a list with commas, or the path of a socket.
func SplitURL(rest string) (*url.URL, error) {
	var user *url.Userinfo
	at := strings.LastIndex(rest, "@")
	if address := upToOptions.FindString(rest); address != "" && at >= len(address) {
		// A guess could print part of the password, or send the rest to the wrong host.
		if strings.Contains(rest[at:], "/") || !optionWithAt.MatchString(rest[:at]) {
			return nil, errors.New("the DSN can be read in two ways: " +
				"in its password and options, write @ as %40 and ? as %3F")
		}
		at = strings.LastIndex(address, "@")
	}
	if at >= 0 {
		name, password, hasPassword := strings.Cut(rest[:at], ":")
		if user = url.User(unescape(name)); hasPassword {
			user = url.UserPassword(unescape(name), unescape(password))
		}
		rest = rest[at+1:]
	}
	rest, query, _ := strings.Cut(rest, "?")
	list, _, _ := strings.Cut(rest, "/")
	u, err := url.Parse("x://" + rest[len(list):])
	if err != nil || u.Fragment != "" || strings.ContainsAny(u.Path, ";&=") {
		return nil, errAddress
	}
	if u.Host, err = parseHosts(list); err != nil {
		return nil, err
	}
	u.User, u.RawQuery = user, joinOptions(splitOptions(query, unescape))
	return u, nil
}

func parseHosts(list string) (string, error) {
	if strings.ContainsAny(list, ";&=") {
		return "", errAddress
	}
	if socket := unescape(list); strings.HasPrefix(socket, "/") {
		return socket, nil
	}
	hosts := strings.Split(list, ",")
	for i, host := range hosts {
		u, err := url.Parse("x://" + strings.TrimSpace(host))
		if err != nil || u.Fragment != "" {
			return "", errAddress
		}
		hosts[i] = u.Host
	}
	return strings.Join(hosts, ","), nil
}

// unescape leaves text that is not percent-encoded as it is.
func unescape(text string) string {
	if plain, err := url.PathUnescape(text); err == nil {
		return plain
	}
	return text
}
