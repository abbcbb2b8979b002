SET foreign_key_checks = 0, sql_mode = 'NO_AUTO_VALUE_ON_ZERO,NO_BACKSLASH_ESCAPES';
CREATE TABLE `audit` (
  `id` int(11) NOT NULL,
  `subject` int(11) DEFAULT NULL,
  PRIMARY KEY (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_general_ci;
INSERT INTO `audit` VALUES (1, 1);
CREATE TABLE `customers` (
  `id` int(11) NOT NULL,
  `region` int(11) DEFAULT NULL,
  PRIMARY KEY (`id`),
  KEY `lives` (`region`),
  CONSTRAINT `lives` FOREIGN KEY (`region`) REFERENCES `regions` (`id`) ON DELETE CASCADE
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_general_ci;
INSERT INTO `customers` VALUES (1, 1), (4, 1);
CREATE TABLE `items` (
  `id` int(11) NOT NULL,
  `order_id` int(11) NOT NULL,
  PRIMARY KEY (`id`),
  KEY `part` (`order_id`),
  CONSTRAINT `part` FOREIGN KEY (`order_id`) REFERENCES `orders` (`id`) ON DELETE CASCADE ON UPDATE CASCADE
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_general_ci;
INSERT INTO `items` VALUES (6, 0), (1, 1), (3, 3), (4, 4), (7, 8);
CREATE TABLE `orders` (
  `id` int(11) NOT NULL AUTO_INCREMENT,
  `customer` int(11) DEFAULT NULL,
  `note` varchar(40) DEFAULT NULL,
  PRIMARY KEY (`id`),
  KEY `by_customer` (`customer`,`id`),
  CONSTRAINT `placed` FOREIGN KEY (`customer`) REFERENCES `customers` (`id`) ON DELETE CASCADE,
  CONSTRAINT `CONSTRAINT_1` CHECK (`customer` > 0)
) ENGINE=InnoDB AUTO_INCREMENT=9 DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_general_ci;
INSERT INTO `orders` VALUES (0, 1, 'f'), (1, 1, 'changed'), (3, 1, 'c'), (4, 4, 'd'), (7, 1, 'changed'), (8, 1, 'pending12');
CREATE TABLE `regions` (
  `id` int(11) NOT NULL,
  PRIMARY KEY (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_general_ci;
INSERT INTO `regions` VALUES (1);
SET sql_mode = 'STRICT_TRANS_TABLES,ERROR_FOR_DIVISION_BY_ZERO,NO_AUTO_CREATE_USER,NO_ENGINE_SUBSTITUTION', character_set_client = utf8mb4, collation_connection = utf8mb4_general_ci;
CREATE DEFINER=`root`@`localhost` TRIGGER one BEFORE INSERT ON orders FOR EACH ROW SET NEW.note = CONCAT(NEW.note, '1');
CREATE DEFINER=`root`@`localhost` TRIGGER two BEFORE INSERT ON orders FOR EACH ROW SET NEW.note = CONCAT(NEW.note, '2');
