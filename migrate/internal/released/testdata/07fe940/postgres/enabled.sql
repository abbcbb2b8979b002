CREATE FUNCTION public.stamp() RETURNS trigger
    LANGUAGE plpgsql
    AS $$BEGIN NEW.note := NEW.note || '!'; RETURN NEW; END$$;
CREATE TABLE public.audit (
    id integer NOT NULL,
    subject bigint
);
CREATE TABLE public.customers (
    id integer NOT NULL,
    region integer
);
CREATE TABLE public.gormflake_migrations (
    kind character varying(16) NOT NULL,
    schema_name character varying(64) NOT NULL,
    table_name character varying(128) NOT NULL,
    format_version integer NOT NULL,
    stage character varying(16) NOT NULL,
    detail text NOT NULL
);
CREATE TABLE public.gormflake_space (
    id integer NOT NULL,
    format_version integer NOT NULL,
    space_id character varying(64) NOT NULL,
    merged text NOT NULL,
    layout character varying(255) NOT NULL,
    floor_id bigint NOT NULL,
    sealed integer NOT NULL,
    store_role character varying(16) NOT NULL,
    home text NOT NULL,
    slice integer NOT NULL,
    slices integer NOT NULL,
    version bigint NOT NULL
);
CREATE TABLE public.items (
    id integer NOT NULL,
    order_id bigint NOT NULL
);
CREATE TABLE public.orders (
    id bigint NOT NULL,
    customer integer,
    note character varying(40),
    CONSTRAINT orders_customer_check CHECK ((customer > 0))
);
CREATE SEQUENCE public.orders_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.orders_id_seq OWNED BY public.orders.id;
CREATE TABLE public.regions (
    id integer NOT NULL
);
CREATE VIEW public.sold AS
 SELECT items.order_id
   FROM public.items;
ALTER TABLE ONLY public.orders ALTER COLUMN id SET DEFAULT nextval('public.orders_id_seq'::regclass);
INSERT INTO public.audit VALUES (1, 1);
INSERT INTO public.customers VALUES (1, 1), (4, 1);
INSERT INTO public.gormflake_migrations VALUES ('table', '', 'orders', 1, 'enabled', '{"key":"id","originals":[{"table":"orders","column":"id","type":"integer"},{"table":"audit","column":"subject","type":"integer"},{"table":"items","column":"order_id","type":"integer"}],"counter":{"kind":"sequence","name":"public.orders_id_seq","type":"integer","default":"nextval(''public.orders_id_seq''::regclass)"},"next":"9","floor":"8","slice":1,"hi":"1099511627785","refs":[{"table":"audit","column":"subject"}]}');
INSERT INTO public.gormflake_space VALUES (1, 1, 'MXHJQRBZLDLUPEOHTYB5JSE4EL', '', 'epoch=1596211200000,tick=1ms,time=41,datacenter=5,machine=5,sequence=12', 8, 0, 'home', '', 1, 1, 1);
INSERT INTO public.items VALUES (1, 1), (3, 3), (4, 4), (7, 8), (6, 0);
INSERT INTO public.orders VALUES (3, 1, 'c'), (4, 4, 'd'), (8, 1, 'pending'), (1, 1, 'changed!'), (7, 1, 'changed!'), (0, 1, 'f!');
INSERT INTO public.regions VALUES (1);
SELECT pg_catalog.setval('public.orders_id_seq', 8, true);
ALTER TABLE ONLY public.audit
    ADD CONSTRAINT audit_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.customers
    ADD CONSTRAINT customers_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.gormflake_migrations
    ADD CONSTRAINT gormflake_migrations_pkey PRIMARY KEY (kind, schema_name, table_name);
ALTER TABLE ONLY public.gormflake_space
    ADD CONSTRAINT gormflake_space_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.items
    ADD CONSTRAINT items_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.orders
    ADD CONSTRAINT orders_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.regions
    ADD CONSTRAINT regions_pkey PRIMARY KEY (id);
CREATE INDEX by_customer ON public.orders USING btree (customer, id);
CREATE STATISTICS public.spread ON id, order_id FROM public.items;
CREATE TRIGGER stamp BEFORE UPDATE ON public.orders FOR EACH ROW EXECUTE FUNCTION public.stamp();
ALTER TABLE public.orders ENABLE ALWAYS TRIGGER stamp;
ALTER TABLE ONLY public.customers
    ADD CONSTRAINT lives FOREIGN KEY (region) REFERENCES public.regions(id) ON DELETE CASCADE;
ALTER TABLE ONLY public.items
    ADD CONSTRAINT part FOREIGN KEY (order_id) REFERENCES public.orders(id) ON UPDATE CASCADE ON DELETE CASCADE;
ALTER TABLE ONLY public.orders
    ADD CONSTRAINT placed FOREIGN KEY (customer) REFERENCES public.customers(id) ON DELETE CASCADE;
