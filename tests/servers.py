"""Real servers for network benchmarks. As written here, both become daemons."""

NGINX = r"""
for kind in client_body proxy fastcgi uwsgi scgi; do paths="${paths:-} ${kind}_temp_path $kind;"; done
echo "user root root; worker_processes 2; pid pid; events {}
http { $paths access_log off; server { listen $port; return 200 'value 7\n'; } }" >conf
nginx -p "$PWD" -c conf -e stderr"""
FETCH = r"""bash -c 'exec 3<>/dev/tcp/$0/$1; printf "GET / HTTP/1.0\r\n\r\n" >&3; cat <&3' $address $port"""
REDIS = 'redis-server --port "$port" --protected-mode no --save "" --daemonize yes'


def servers_on(host):
    return host.run("grep -lx -e nginx -e redis-server /proc/[0-9]*/comm", check=False).split()
